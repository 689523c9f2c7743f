//! The schedules that a user has given a communicator, and which of them serves a call.
//!
//! They are fixed when it is made, and the choice depends only on what is in a call's fingerprint.
//! So all ranks choose alike, with no message and no lock.

mod files;
mod limits;
mod loaded;
mod sources;
mod synthesis;

use unisono_observe::{Level, Subsystem, log};
use unisono_schedule::Channel;
use unisono_types::{Collective, Counts, DataType, Error, Operator, Rank, Result};

pub use self::files::{read_schedule, write_schedule};
pub use self::limits::schedule_limits;
pub(crate) use self::loaded::{Listing, Loaded, Site};
pub(crate) use self::sources::ScheduleSources;
use self::sources::{Offer, Source};
pub(crate) use self::synthesis::{Synthesis, synthesize};
use crate::{Call, Route};

/// In the order of preference.
#[derive(Default)]
pub(crate) struct Catalogue {
    pub(crate) loaded: Vec<Loaded>,
    unfit: Vec<Unfit>,
}

/// A schedule that the communicator passes over.
struct Unfit {
    name: String,
    collective: Collective,
    why: String,
}

/// What the choice of a schedule depends on.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub(crate) collective: Collective,
    pub(crate) root: Rank,
    pub(crate) data_type: DataType,
    pub(crate) operator: Operator,
    /// The size of the larger buffer; `None` with variable counts.
    pub(crate) bytes: Option<usize>,
    pub(crate) is_on_gpu: bool,
}

impl Catalogue {
    /// Fits the schedules that are for this many ranks to the `site`, and verifies them so. Only one
    /// that was given to this very communicator has to fit.
    pub(crate) fn new(site: Site<'_>, is_loud: bool) -> Result<Self> {
        let (mut catalogue, ranks) = (Self::default(), site.hosts.ranks());
        for Offer { file, source } in site.settings.schedules.offered(ranks)? {
            let (name, outline) = (&file.name, &file.schedule.outline);
            let about = |cause: Error| cause.about(format_args!("schedule `{name}`"));
            let loaded = match outline.ranks {
                same if same == ranks => Loaded::new(&file, catalogue.loaded.len(), site),
                other => Err(Error::unsupported(format!("it is for {other} ranks"))),
            };
            match loaded {
                Ok((loaded, _)) if site.settings.ordered && !loaded.is_ordered => {
                    return Err(about(Error::invalid_argument(
                        "it does not reduce in rank order with one rounding, which \
                         UNISONO_REDUCTION=ordered demands; drop one of them",
                    )));
                }
                Ok((mut loaded, news)) => {
                    loaded.is_given = source == Source::Given;
                    loaded.shuns_narrow_sums =
                        source == Source::Synthesis { for_narrow_sums: false };
                    if is_loud {
                        log!(Plan, Info, "schedule `{name}` {news}");
                    }
                    catalogue.loaded.push(loaded);
                }
                Err(cause) if source == Source::Given => return Err(about(cause)),
                Err(why) => {
                    let news = format!("schedule `{name}` from {source} is not used, since {why}");
                    if is_loud && outline.ranks == ranks {
                        log!(Plan, Warn, "{news}");
                    } else if is_loud {
                        log!(Plan, Info, "{news} and not for {ranks}");
                    }
                    let (name, why) = (name.clone(), why.to_string());
                    catalogue.unfit.push(Unfit { name, collective: outline.collective, why });
                }
            }
        }
        Ok(catalogue)
    }

    /// Whether any of them names `channel`.
    pub(crate) fn names(&self, channel: Channel) -> bool {
        self.loaded.iter().any(|it| it.listing.channels.contains(&channel))
    }

    /// The one that serves `call`, unless the tuning has picked a built-in algorithm.
    #[inline]
    pub(crate) fn serving(&self, call: &Call) -> Option<&Loaded> {
        if self.loaded.is_empty() || call.treatment.algorithm.is_some() {
            return None;
        }
        match call.collective.is_custom() {
            true => self.loaded.get(call.root),
            false => self.meeting(self.demand_of(call)?),
        }
    }

    pub(crate) fn meeting(&self, demand: Demand) -> Option<&Loaded> {
        self.of(demand.collective).find(|it| it.objection(demand).is_none())
    }

    /// The custom collective with this name.
    pub(crate) fn custom(&self, name: &str) -> Result<&Loaded, String> {
        let customs = || self.loaded.iter().filter(|it| it.collective().is_custom());
        customs().find(|it| it.listing.name == name).ok_or_else(|| {
            let names: Vec<_> = customs().map(|it| format!("`{}`", it.listing.name)).collect();
            match self.unfit.iter().find(|it| it.name == name && it.collective.is_custom()) {
                Some(Unfit { why, .. }) => {
                    format!("the schedule `{name}` cannot be used, since {why}")
                }
                None if names.is_empty() => {
                    format!("the communicator was given no custom collective, such as `{name}`")
                }
                None => format!(
                    "no custom collective is named `{name}`; choose from {}",
                    names.join(", ")
                ),
            }
        })
    }

    /// Calls print a custom collective's number, since a fingerprint has no room for its name.
    pub(crate) fn with_names(&self, text: String) -> String {
        self.loaded.iter().filter(|it| it.collective().is_custom()).fold(text, |text, it| {
            let Listing { name, index, .. } = it.listing;
            text.replace(&format!(", schedule {index})"), &format!(", schedule `{name}`)"))
        })
    }

    /// A sentence on each schedule for that collective.
    pub(crate) fn reasons(&self, demand: Demand) -> Vec<String> {
        let chosen = self.meeting(demand).map(|it| it.listing);
        let loaded = self.of(demand.collective).map(|it| {
            let name = &it.listing.name;
            match (it.objection(demand), chosen) {
                (Some(why), _) => format!("The schedule `{name}` is not used, since {why}."),
                (None, Some(first)) if first != it.listing => {
                    format!(
                        "The schedule `{name}` is not used, since `{}` comes first.",
                        first.name
                    )
                }
                (None, _) => format!("The schedule `{name}` serves it."),
            }
        });
        let unfit = self.unfit.iter().filter(|it| it.collective == demand.collective);
        let unfit = unfit.map(|Unfit { name, why, .. }| {
            format!("The schedule `{name}` is not used, since {why}.")
        });
        loaded.chain(unfit).collect()
    }

    /// Tells the log what becomes of a call that is being planned.
    pub(crate) fn note(&self, rank: Rank, call: &Call) {
        if rank != 0 || !unisono_observe::enabled(Subsystem::Plan, Level::Info) {
            return;
        }
        let demand = self.demand_of(call).filter(|it| !it.collective.is_custom());
        for reason in demand.into_iter().flat_map(|demand| self.reasons(demand)) {
            log!(Plan, Info, "{}: {reason}", call.signature());
        }
    }

    fn of(&self, collective: Collective) -> impl Iterator<Item = &Loaded> {
        self.loaded.iter().filter(move |it| it.collective() == collective)
    }

    fn demand_of(&self, call: &Call) -> Option<Demand> {
        let outline = &self.of(call.collective).next()?.schedule.outline;
        let bytes = call.count * call.data_type.size() * outline.most_segments();
        (call.route == Route::Collective && call.counts != Counts::Barrier).then_some(Demand {
            collective: call.collective,
            root: call.root,
            data_type: call.data_type,
            operator: call.op.operator(),
            bytes: (call.counts == Counts::Uniform).then_some(bytes),
            is_on_gpu: call.stream().is_some(),
        })
    }
}
