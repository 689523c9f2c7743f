//! Speeds of NICs that the user states, for where the system's figure is absent or wrong.

use std::str::FromStr;

use unisono_types::{Error, Result};

/// Names of NICs with their Mbit/s, written as `eth0=1G,eth1=500M`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Speeds(Vec<(String, u64)>);

impl Speeds {
    /// What a NIC counts as if nobody knows its speed.
    pub(crate) const UNKNOWN: u64 = 1000;

    /// The speed to go by, for a NIC that has `reported` one, or 0.
    pub(crate) fn settle(&self, name: &str, reported: u64) -> u64 {
        self.of(name).unwrap_or(if reported > 0 { reported } else { Self::UNKNOWN })
    }

    pub(crate) fn of(&self, name: &str) -> Option<u64> {
        self.0.iter().rev().find(|(known, _)| known == name).map(|&(_, megabits)| megabits)
    }
}

impl FromStr for Speeds {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |entry: &str| {
            let (name, speed) = entry.split_once('=')?;
            let (name, speed) = (name.trim(), speed.trim());
            let in_units = |units: [char; 2], factor: f64| {
                Some(speed.strip_suffix(units)?.parse::<f64>().ok()? * factor)
            };
            let megabits = in_units(['M', 'm'], 1.).or_else(|| in_units(['G', 'g'], 1000.))?;
            (!name.is_empty() && (1.0..=1e8).contains(&megabits))
                .then(|| (name.to_owned(), megabits.round() as u64))
        };
        text.split(',').map(parse).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Error::invalid_argument(format!(
                "`{text}` is not a list of speeds in bit/s from 1M up, such as eth0=2.5G,eth1=500M"
            ))
        })
    }
}

#[cfg(all(test, not(unisono_loom)))]
mod tests {
    use super::*;

    #[test]
    fn speeds_need_a_name_and_a_unit() {
        let speeds: Speeds = "eth0=2.5G, mlx5_0:1 = 500m".parse().unwrap();
        let found = ["eth0", "mlx5_0:1", "eth"].map(|name| speeds.of(name));
        assert_eq!(found, [Some(2500), Some(500), None]);
        for text in ["eth0", "eth0=100", "=1G", "eth0=0M", "eth0=nanG", "eth0=1G,"] {
            assert!(text.parse::<Speeds>().is_err(), "{text}");
        }
    }
}
