//! Sketches as JSON.

use serde::Deserialize;
use unisono_types::{Error, Fingerprint, Result, check_version};

use super::{Sketch, Sketches, SubDemand};

const FORMAT: &str = "unisono-sketches";
const VERSION: u64 = 1;
const MOST_PIECES: usize = 4096;

impl Sketches {
    /// Reads and checks them. An error names the line, or the sketch and step.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::parse(text.trim_start_matches('\u{feff}')).map_err(Error::invalid_argument)
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Stamp {
            format: Option<String>,
            version: Option<serde_json::Value>,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(rename = "format")]
            _format: String,
            #[serde(rename = "version")]
            _version: u64,
            ranks: usize,
            sketches: Vec<Sketch>,
        }

        let foreign = format!("these are not Unisono's sketches, whose `format` is \"{FORMAT}\"");
        match serde_json::from_str(text) {
            Err(cause) if !cause.is_data() => {
                return Err(format!("this is not valid JSON: {cause}"));
            }
            Ok(Stamp { format: Some(format), version }) if format == FORMAT => {
                if let Some(version) = version {
                    let malformed =
                        || format!("it has version {version}, which is no whole number");
                    check_version(version.as_u64().ok_or_else(malformed)?, VERSION)?;
                }
            }
            _ => return Err(foreign),
        }
        let File { ranks, sketches, .. } =
            serde_json::from_str(text).map_err(|it| it.to_string())?;
        if !(2..=Fingerprint::MAX_RANKS).contains(&ranks) {
            return Err(format!("`ranks` is from 2 to {}, not {ranks}", Fingerprint::MAX_RANKS));
        }
        for (number, sketch) in sketches.iter().enumerate() {
            check(sketch, ranks).map_err(|fault| format!("sketch {number}{fault}"))?;
        }
        Ok(Self { ranks, all: sketches })
    }

    /// The stored form, with a step on each line.
    pub fn to_json(&self) -> String {
        let sketch = |Sketch { root, pieces, steps }: &Sketch| {
            let step = |it| serde_json::to_string(it).expect("it has only lists of numbers");
            let steps = steps.iter().map(step).collect::<Vec<_>>().join(",\n      ");
            let pieces = pieces.map(|it| format!(" \"pieces\": {it},")).unwrap_or_default();
            format!("    {{\"root\": {root},{pieces} \"steps\": [\n      {steps}\n    ]}}")
        };
        format!(
            "{{\n  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n  \"ranks\": {},\n  \
             \"sketches\": [\n{}\n  ]\n}}\n",
            self.ranks,
            self.all.iter().map(sketch).collect::<Vec<_>>().join(",\n")
        )
    }
}

/// Says what is wrong, in words that follow the sketch's name.
fn check(Sketch { root, pieces, steps }: &Sketch, ranks: usize) -> Result<(), String> {
    let unknown = |rank| format!("rank {rank} is not one of the {ranks}, which count from 0");
    if let Some(pieces) = pieces.filter(|&it| it > MOST_PIECES) {
        return Err(format!(" has {pieces} pieces, but the most is {MOST_PIECES}"));
    }
    // The first step in which each rank has the chunk.
    let mut since = vec![None; ranks];
    *since.get_mut(*root).ok_or_else(|| format!(": {}", unknown(*root)))? = Some(0);
    for (step, parts) in steps.iter().enumerate() {
        let refuse = |fault: String| Err(format!(", step {step}: {fault}"));
        for SubDemand { from, to } in parts {
            if let Some(&rank) = from.iter().chain(to).find(|&&rank| rank >= ranks) {
                return refuse(unknown(rank));
            } else if from.is_empty() || to.is_empty() {
                return refuse("`from` and `to` each need a rank".into());
            } else if let Some(rank) = from.iter().find(|&&it| since[it].is_none_or(|at| at > step))
            {
                return refuse(format!("rank {rank} sends, but no earlier step has served it"));
            } else if let Some(rank) = to.iter().find(|&&it| since[it].replace(step + 1).is_some())
            {
                return refuse(format!("rank {rank} is served, but has the chunk already"));
            }
        }
    }
    since
        .iter()
        .position(Option::is_none)
        .map_or(Ok(()), |it| Err(format!(" never serves rank {it}")))
}
