//! What a search says of its result.

use serde::{Serialize, Serializer};
use unisono_types::Collective;

/// Predictions for the size that was asked for. Speeds are the size over a time, in 10⁹ bytes a second.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What the schedule performs.
    #[serde(serialize_with = "by_name")]
    pub collective: Collective,
    /// How many ranks take part.
    pub ranks: usize,
    /// The size, rounded down to equal parts of whole elements.
    pub bytes: u64,
    /// What the simulator gives for the schedule.
    pub time_us: f64,
    /// The speed that this makes.
    pub algbw_gb_per_s: f64,
    /// No schedule is faster, even without latency. Links with frames on them count as faster.
    pub bound_gb_per_s: f64,
    /// No schedule takes less: the larger of that bound's time and the farthest rank's latency.
    pub bound_us: f64,
    /// The fastest built-in algorithm on the same model, uncompressed. A search that is cancelled
    /// early has not found it.
    pub built_in: Option<&'static str>,
    /// Its time.
    pub built_in_us: Option<f64>,
    /// What found the schedule: `sketches`, `packing`, `steps` or `built-in`; or else `given`.
    pub method: &'static str,
    /// How many ranks one stands for: all if the topology has a symmetry, and otherwise 1.
    pub symmetry: usize,
    /// Chunks in a segment.
    pub pieces: usize,
    /// Of all ranks together.
    pub messages: usize,
    /// With the method `steps`, how many there are.
    pub steps: Option<usize>,
    /// And their total length, where the slowest route carries a chunk in each round.
    pub rounds: Option<usize>,
    /// Routes of this speed or less are compressed.
    pub compressed_up_to_gb_per_s: Option<f64>,
    /// The most times that a value is encoded on its way.
    pub encodings: usize,
    /// The search was cancelled, and this is the best until then.
    pub is_cancelled: bool,
    /// What else the user should know, a sentence each.
    pub notes: Vec<String>,
}

impl Report {
    /// One object, with these fields' names.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it has only numbers, strings and lists")
    }
}

fn by_name<S: Serializer>(collective: &Collective, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(collective.name())
}
