//! The tables under `normal` and `training` that say which codec a kind of call gets.

use unisono_codec::Configured;
use unisono_toml::{Field, Table};
use unisono_types::{Collective, Result};

use super::catalog::Catalog;
use crate::names::RULES;
use crate::{Mode, Purpose, Rule};

/// The keys of `training` that lead to no rule.
pub(super) const TRAINING_SETTINGS: &[&str] = &["observation_iterations", "classifier"];
const RULE_KEYS: &[&str] = &["threshold_bytes", "default", "intra", "inter"];
const SCOPE_KEYS: &[&str] = &["enabled", "compressor", "config"];

pub(super) struct RuleTable<'a> {
    pub(super) purpose: Purpose,
    pub(super) collective: Collective,
    table: Table<'a>,
}

/// Those that the file has. Any other table on the way to them is an error.
pub(super) fn tables<'a>(top: &Table<'a>) -> Result<Vec<RuleTable<'a>>> {
    let mut found = Vec::new();
    for (name, purpose, collective) in RULES {
        let mut table = top.clone();
        for key in name.split('.') {
            table = table.table(key)?;
            if table.name != name {
                let keys = keys_under(&table.name);
                table = table.allow_only(&keys)?;
            }
        }
        if table.exists() {
            found.push(RuleTable { purpose, collective, table });
        }
    }
    Ok(found)
}

fn keys_under(name: &str) -> Vec<&'static str> {
    let below = RULES.iter().filter_map(|rule| rule.0.strip_prefix(name)?.split('.').nth(1));
    let settings = if name == "training" { TRAINING_SETTINGS } else { &[] };
    let mut keys: Vec<_> = settings.iter().copied().chain(below).collect();
    keys.dedup();
    keys
}

impl RuleTable<'_> {
    /// `None` if it compresses nothing in this `mode`. It is checked all the same.
    pub(super) fn read(
        &self,
        mode: Mode,
        threshold_bytes: usize,
        catalog: &mut Catalog,
    ) -> Result<Option<Rule>> {
        let name = &self.table.name;
        if let Some(stray) = SCOPE_KEYS.iter().find_map(|key| self.table.get(key)) {
            return Err(stray.refuse(format_args!(
                "`{}` belongs to a scope: [{name}.default], [{name}.intra] or [{name}.inter]",
                stray.key
            )));
        }
        let table = self.table.clone().allow_only(RULE_KEYS)?;
        let own_threshold = table.read("threshold_bytes", Field::bytes)?;
        let [default, intra, inter] = ["default", "intra", "inter"].map(|key| table.table(key));
        let (default, intra, inter) = (default?, intra?, inter?);
        if !(default.exists() || intra.exists() || inter.exists()) {
            let cause = format!("[{name}] has no scope; name a `compressor` in [{name}.default]");
            return Err(table.refuse(cause));
        }

        let applies = self.purpose.mode() == mode;
        let is_inherited = !(intra.exists() && inter.exists());
        if !applies {
            table.remark(format_args!("[{name}] has no effect in {mode} mode"));
        } else if default.exists() && !is_inherited {
            default.remark(format_args!(
                "[{name}.default] has no effect: `intra` and `inter` are both given"
            ));
        }
        let default = scope(default, None, applies && is_inherited, catalog)?;
        let rule = Rule {
            threshold_bytes: own_threshold.unwrap_or(threshold_bytes),
            intra: scope(intra, default.clone(), applies, catalog)?,
            inter: scope(inter, default, applies, catalog)?,
        };
        Ok((rule.intra.is_some() || rule.inter.is_some()).then_some(rule))
    }
}

/// The codec of a scope, if it has one and `applies`.
fn scope(
    table: Table,
    inherited: Option<Configured>,
    applies: bool,
    catalog: &mut Catalog,
) -> Result<Option<Configured>> {
    if !table.exists() {
        return Ok(inherited);
    }
    let table = table.allow_only(SCOPE_KEYS)?;
    let (name, config) = (&table.name, table.table("config")?);
    let is_enabled = table.read("enabled", Field::flag)?.unwrap_or(true);
    let compressor = table.get("compressor");
    if !is_enabled && (compressor.is_some() || config.exists()) {
        table.remark(format_args!("the codec of [{name}] has no effect: `enabled` is false"));
    }
    match compressor {
        Some(compressor) if is_enabled && applies => {
            catalog.configure(compressor, &config).map(Some)
        }
        Some(compressor) => catalog.check(compressor, &config).map(|()| None),
        None if is_enabled => Err(table.refuse(format_args!(
            "[{name}] needs `enabled = false` or a `compressor`; choose from {}",
            catalog.names().join(", ")
        ))),
        None => Ok(None),
    }
}
