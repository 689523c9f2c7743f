//! One schedule, fitted to a communicator.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use unisono_device::kernel::switch_reduces;
use unisono_formats::ScheduleFile;
use unisono_observe::log;
use unisono_schedule::{Channel, Codecs, Fitted, Form, Protocol, Schedule, Verdict, Violation};
use unisono_types::{Collective, DataType, Error, Hosts, Operator, Result};

use super::Demand;
use super::limits::{check_engine, engine_among, fit, rounds_partial_sums};
use crate::Settings;
use crate::interning::Interned;
use crate::plan::needs_wide_sums;

/// Where a schedule is to run.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) settings: &'a Settings,
    /// What schedules take for hosts.
    pub(crate) hosts: &'a Hosts,
    /// All ranks have GPUs on one host, whose kernels run Programs themselves.
    pub(crate) runs_kernels: bool,
}

/// What is told of a schedule after a call.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Listing {
    pub(crate) name: String,
    /// Its place in the catalogue.
    pub(crate) index: usize,
    /// If it names any, it names one for every message.
    pub(crate) channels: Vec<Channel>,
}

pub(crate) struct Loaded {
    pub(crate) listing: &'static Listing,
    /// It is right for both placements, and has no frames.
    pub(crate) schedule: Schedule,
    /// The same with its frames, if it was written with any.
    framed: Option<Schedule>,
    /// It was synthesized, and wins only where partial sums are no wider than the elements.
    pub(super) shuns_narrow_sums: bool,
    /// The program gave it to this very communicator, so it may not be passed over.
    pub(super) is_given: bool,
    /// Set at the join, on all ranks alike, once their GPUs are known.
    is_oversize: AtomicBool,
    bytes: RangeInclusive<u64>,
    /// What its author has tuned it for.
    protocol: Option<Protocol>,
    pub(super) is_ordered: bool,
    takes_variable_counts: bool,
    rounds_partial_sums: bool,
}

/// Why a schedule does not serve a call. It holds no text, since every call may look for one.
pub(crate) enum Objection<'a> {
    Root(usize),
    Size(&'a RangeInclusive<u64>),
    UnknownSize,
    VariableCounts,
    Overflow(DataType),
    NoGain(DataType),
    NotInSwitch(DataType, Operator),
    HostBuffers(Channel),
    Oversize(Channel),
}

impl Loaded {
    /// Also returns what the log should say of it. An error says why it does not fit the `site`.
    pub(super) fn new(file: &ScheduleFile, index: usize, site: Site<'_>) -> Result<(Self, String)> {
        static LISTINGS: Interned<Listing> = Interned::new();
        let (written, outline) = (&file.verdict, file.schedule.outline);
        let (mut fitted, mut framed) = (fit(file, site)?, None);
        if fitted.schedule.has_frames() {
            let mut plain = file.clone();
            plain.schedule = file.schedule.without_frames();
            framed = Some(std::mem::replace(&mut fitted, fit(&plain, site)?).schedule);
        }
        let Fitted { schedule, verdict, has_lost_stages, has_lost_islands } = fitted;
        check_engine(&schedule, site.runs_kernels)?;
        let listing =
            LISTINGS.of(Listing { name: file.name.clone(), index, channels: schedule.channels() });

        let mut news = format!("is verified, for {} of {}", outline.collective, Sizes(&file.bytes));
        for (is_so, remark) in [
            (written.in_place.is_err(), "; it is rewritten to be right in place too"),
            (written.out_of_place.is_err(), "; it is rewritten to be right out of place too"),
            (has_lost_stages, "; its stages do not overlap here"),
            (has_lost_islands, "; its islands' calls are plain messages here"),
        ] {
            news += if is_so { remark } else { "" };
        }
        news.extend(file.remarks.iter().flat_map(|remark| ["; ", remark]));
        let loaded = Self {
            listing,
            bytes: file.bytes.clone(),
            protocol: file.protocol,
            is_ordered: verdict.ordered,
            takes_variable_counts: verdict.variable_counts,
            rounds_partial_sums: rounds_partial_sums(&schedule, &verdict),
            shuns_narrow_sums: false,
            is_given: false,
            is_oversize: false.into(),
            schedule,
            framed,
        };
        Ok((loaded, news))
    }

    pub(crate) fn collective(&self) -> Collective {
        self.schedule.outline.collective
    }

    /// Notes that this job's kernels cannot take it. The proxy runs it then, if it can.
    pub(crate) fn set_oversize(&self, is_loud: bool) -> Result<()> {
        self.is_oversize.store(true, Relaxed);
        let Some(channel) = self.listing.engine() else { return Ok(()) };
        let (name, why) = (&self.listing.name, Objection::Oversize(channel));
        if self.is_given {
            return Err(Error::unsupported(format!("schedule `{name}`: {why}")));
        }
        if is_loud {
            log!(Plan, Warn, "schedule `{name}` is not used, since {why}");
        }
        Ok(())
    }

    /// Whether the proxy runs it in place of the kernels.
    pub(crate) fn needs_proxy(&self) -> bool {
        self.is_oversize.load(Relaxed) && self.listing.engine().is_none()
    }

    /// The protocol of a call for which the table and the settings have picked `usual`.
    pub(crate) fn protocol(&self, usual: Protocol, settings: &Settings) -> Protocol {
        let bulk = if usual == Protocol::Direct { usual } else { Protocol::Bulk };
        let names = |channel| self.listing.channels.contains(&channel);
        let demanding = [Protocol::Switch, Protocol::Port, Protocol::Packets, bulk];
        let named = demanding.into_iter().find(|it| names(it.channel()));
        named.unwrap_or(match (settings.protocol, self.protocol) {
            _ if usual == Protocol::Switch => bulk,
            (Some(_), _) | (_, None) => usual,
            (None, Some(Protocol::Packets)) => Protocol::Packets,
            (None, Some(_)) => bulk,
        })
    }

    /// Its compressed form. `is_wide` says which forms have the accumulator's type.
    pub(crate) fn coded(
        &self,
        codecs: Codecs,
        is_wide: impl Fn(Form) -> bool,
    ) -> Result<(Schedule, Verdict), Violation> {
        self.framed.as_ref().unwrap_or(&self.schedule).with_codecs(codecs, is_wide)
    }

    /// The most times that a value is encoded with `codecs` on it, or why it cannot take them.
    pub(crate) fn encodings(&self, codecs: Codecs) -> Result<usize> {
        if let Some(channel) = self.listing.channels.iter().find(|&&it| it != Channel::Bulk) {
            return Err(Error::unsupported(format!("the {channel} channel carries no frames")));
        }
        let coded = self.coded(codecs, |form| form == Form::Wide);
        coded
            .map(|(_, verdict)| verdict.encodings)
            .map_err(|why| Error::unsupported(why.to_string()))
    }

    pub(crate) fn objection(&self, demand: Demand) -> Option<Objection<'_>> {
        let (root, is_bounded) = (self.schedule.outline.root, self.bytes != (0..=u64::MAX));
        let Demand { data_type, operator, .. } = demand;
        match demand.bytes {
            _ if demand.root != root => Some(Objection::Root(root)),
            Some(bytes) if !self.bytes.contains(&(bytes as u64)) => {
                Some(Objection::Size(&self.bytes))
            }
            None if is_bounded => Some(Objection::UnknownSize),
            None if !self.takes_variable_counts => Some(Objection::VariableCounts),
            _ if self.rounds_partial_sums && needs_wide_sums(data_type, operator) => {
                Some(Objection::Overflow(data_type))
            }
            _ if self.shuns_narrow_sums && data_type.accumulator() != data_type => {
                Some(Objection::NoGain(data_type))
            }
            _ if self.listing.channels.contains(&Channel::Switch)
                && !switch_reduces(data_type, operator) =>
            {
                Some(Objection::NotInSwitch(data_type, operator))
            }
            _ if !demand.is_on_gpu => self.listing.engine().map(Objection::HostBuffers),
            _ if self.is_oversize.load(Relaxed) => self.listing.engine().map(Objection::Oversize),
            _ => None,
        }
    }
}

impl Listing {
    /// A channel of its own that only GPUs have.
    pub(crate) fn engine(&self) -> Option<Channel> {
        engine_among(&self.channels)
    }
}

struct Sizes<'a>(&'a RangeInclusive<u64>);

impl fmt::Display for Sizes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self.0.start(), *self.0.end()) {
            (0, u64::MAX) => f.write_str("any size"),
            (least, u64::MAX) => write!(f, "{least} bytes or more"),
            (least, most) => write!(f, "{least} to {most} bytes"),
        }
    }
}

impl fmt::Display for Objection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root(root) => write!(f, "it is for root {root}"),
            Self::Size(bytes) => write!(f, "it is for {}", Sizes(bytes)),
            Self::UnknownSize => f.write_str("with variable counts, no size is known to all ranks"),
            Self::VariableCounts => f.write_str("it needs equal counts"),
            Self::Overflow(data_type) => write!(
                f,
                "it rounds partial sums to {data_type}, which could overflow where the average fits"
            ),
            Self::NoGain(data_type) => write!(f, "it is not predicted to win for {data_type}"),
            Self::NotInSwitch(data_type, operator) => {
                write!(f, "the switch has no {operator} of {data_type}")
            }
            Self::HostBuffers(channel) => write!(f, "the {channel} channel takes buffers on GPUs"),
            Self::Oversize(channel) => write!(
                f,
                "it is too large for the kernels, and only they drive the {channel} channel"
            ),
        }
    }
}
