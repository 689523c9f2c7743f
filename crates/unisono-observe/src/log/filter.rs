//! Which lines are wanted, and the text that says so.

use unisono_types::{Error, Result, named_enum};

named_enum! {
    /// The part of the library that a line is about.
    pub enum Subsystem: "subsystem" {
        /// Joining, shrinking and growing.
        Init = "init",
        /// Addresses and connections.
        Net = "net",
        /// The choice of algorithms.
        Plan = "plan",
        /// Each call.
        Call = "call",
        /// Timeouts, lost ranks and aborts.
        Failure = "failure",
        /// Devices and kernels.
        Gpu = "gpu",
        /// Settings and environment variables.
        Settings = "settings",
        /// Policies, roles and codecs.
        Compress = "compress",
        /// Measurements, and what is chosen by them.
        Tuning = "tuning",
    }
}

named_enum! {
    /// How much detail a line is. Each level includes those before it.
    pub enum Level: "level" {
        /// Something that the user should put right.
        Warn = "warn",
        /// What was decided or what changed.
        Info = "info",
        /// Each step.
        Debug = "debug",
    }
}

/// One bit for each level of each subsystem.
#[derive(Clone, Copy)]
pub(super) struct Filter(pub(super) u32);

// A spare bit keeps every filter apart from the all-ones mark of "not read yet".
const _: () = assert!(Subsystem::ALL.len() * Level::ALL.len() < u32::BITS as usize);

impl Filter {
    #[inline]
    pub(super) fn allows(self, subsystem: Subsystem, level: Level) -> bool {
        self.0 & bit(subsystem, level) != 0
    }

    /// Returns the filter that the right parts make, and an error that names the wrong ones.
    pub(super) fn parse(text: &str) -> (Self, Result<()>) {
        let mut general = Some(Level::Warn);
        let mut specific = [None; Subsystem::ALL.len()];
        let mut wrong = Vec::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            match parse_part(part) {
                Some(([], limit)) => general = limit,
                Some((named, limit)) => {
                    named.iter().for_each(|&it| specific[it as usize] = Some(limit))
                }
                None => wrong.push(format!("`{}`", part.escape_debug())),
            }
        }

        let mut bits = 0;
        for &subsystem in Subsystem::ALL {
            if let Some(limit) = specific[subsystem as usize].unwrap_or(general) {
                for &level in &Level::ALL[..=limit as usize] {
                    bits |= bit(subsystem, level);
                }
            }
        }
        (Self(bits), if wrong.is_empty() { Ok(()) } else { Err(list_choices(&wrong)) })
    }
}

#[inline]
fn bit(subsystem: Subsystem, level: Level) -> u32 {
    1 << (subsystem as usize * Level::ALL.len() + level as usize)
}

/// The most detailed level that is shown; `None` is `off`.
type Limit = Option<Level>;

fn parse_part(part: &str) -> Option<(&'static [Subsystem], Limit)> {
    if let Some((name, limit)) = part.split_once('=') {
        Some((parse_subsystems(name)?, parse_limit(limit)?))
    } else if let Some(named) = parse_subsystems(part) {
        Some((named, Some(Level::Debug)))
    } else {
        Some((&[], parse_limit(part)?))
    }
}

/// One of our names, or one of COCCL's.
fn parse_subsystems(name: &str) -> Option<&'static [Subsystem]> {
    use Subsystem::{Compress, Tuning};
    match &*name.trim().to_ascii_lowercase() {
        "coccl" => Some(&[Compress, Tuning]),
        "coccl_tuning" => Some(&[Tuning]),
        "coccl_init" | "coccl_runtime" | "coccl_pipeline" | "coccl_compress" | "coccl_memory" => {
            Some(&[Compress])
        }
        name => {
            Some(std::slice::from_ref(&Subsystem::ALL[name.parse::<Subsystem>().ok()? as usize]))
        }
    }
}

fn parse_limit(text: &str) -> Option<Limit> {
    if text.trim().eq_ignore_ascii_case("off") { Some(None) } else { text.parse().ok().map(Some) }
}

fn list_choices(wrong: &[String]) -> Error {
    let levels: Vec<_> = Level::ALL.iter().map(|level| level.name()).collect();
    let subsystems: Vec<_> = Subsystem::ALL.iter().map(|subsystem| subsystem.name()).collect();
    Error::invalid_argument(format!(
        "ignoring {}; give levels (off, {}), subsystems ({}) or both, as in `net=debug,info`",
        wrong.join(" and "),
        levels.join(", "),
        subsystems.join(", "),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many levels each subsystem shows, in the order of declaration.
    fn depths(text: &str) -> Vec<usize> {
        let filter = Filter::parse(text).0;
        let depth =
            |&subsystem| Level::ALL.iter().filter(|&&l| filter.allows(subsystem, l)).count();
        Subsystem::ALL.iter().map(depth).collect()
    }

    #[test]
    fn a_level_applies_to_every_subsystem() {
        for (text, depth) in [("", 1), ("off", 0), ("warn", 1), ("info", 2), ("debug", 3)] {
            assert_eq!(depths(text), [depth; Subsystem::ALL.len()], "{text}");
        }
    }

    #[test]
    fn a_subsystem_overrides_the_general_level_in_either_order() {
        assert_eq!(depths("net=debug,init=info,warn"), [2, 3, 1, 1, 1, 1, 1, 1, 1]);
        assert_eq!(depths(" INFO , Call = Off,, gpu "), [2, 2, 2, 0, 2, 3, 2, 2, 2]);
        assert_eq!(depths("net,off"), [0, 3, 0, 0, 0, 0, 0, 0, 0]);
    }

    #[test]
    fn the_names_of_coccl_are_understood() {
        assert_eq!(depths("COCCL=info"), depths("compress=info,tuning=info"));
        assert_eq!(depths("COCCL_PIPELINE"), depths("compress"));
        assert_eq!(depths("COCCL_TUNING"), depths("tuning"));
    }

    #[test]
    fn wrong_parts_are_named_and_the_rest_applies() {
        let text = "nte=info,plan,net=loud,=";
        assert_eq!(depths(text), [1, 1, 3, 1, 1, 1, 1, 1, 1]);
        let message = Filter::parse(text).1.unwrap_err().to_string();
        assert!(message.contains("`nte=info` and `net=loud` and `=`"), "{message}");
        assert!(message.contains("off, warn, info, debug") && message.contains("init, net"));
    }
}
