//! Explains a call of a job that is not running.

use unisono_device::kernel::abi::MAX_RANKS;
use unisono_types::{Error, Hosts, Result};

use super::roles::{Roles, check_sizes};
use super::{Explanation, Query, Situation};
use crate::Settings;
use crate::compression::Compression;
use crate::membership::check_seats;
use crate::schedules::{Catalogue, Site};
use crate::tuning::{Cluster, Model};

/// A call, and the communicator that would make it.
pub struct Supposition {
    /// The ranks on each host.
    pub host_sizes: Vec<usize>,
    /// Whether the buffers are on GPUs.
    pub has_gpus: bool,
    /// The call.
    pub query: Query,
    /// A send is from the last rank to the first, and not the other way.
    pub is_backward: bool,
}

impl Supposition {
    /// As [`Communicator::explain`](crate::Communicator::explain).
    pub fn explain(&self, settings: &Settings) -> Result<Explanation> {
        let Self { has_gpus, query, .. } = *self;
        self.check_hosts()?;
        let hosts = (0..).zip(&self.host_sizes).flat_map(|(host, &size)| vec![host; size]);
        let (hosts, choices) = (Hosts::new(hosts), &settings.choices);
        let Some(last) = hosts.ranks().checked_sub(1) else {
            return Err(Error::invalid_argument("a job needs a rank"));
        };
        let compression = Compression::new(settings.policy()?, has_gpus, None);
        let policy = &compression.policy;
        policy.classifier.map_or(Ok(()), |it| check_sizes(it, hosts.ranks(), None))?;

        let (stored, cluster) = (choices.stored()?, Cluster::new(&hosts, has_gpus, false));
        let profile = stored.as_ref().and_then(|tuning| tuning.profile_of(&cluster));
        let gap = stored.as_ref().and_then(|it| it.gap(&cluster, &compression, hosts.count() > 1));
        let model = profile.cloned().map(Model::new);

        let ends = if self.is_backward { [last, 0] } else { [0, last] };
        let roles = Roles::new(policy, hosts.ranks(), choices.role);
        let runs_kernels = has_gpus && hosts.count() == 1;
        let schedules = &Catalogue::new(Site { settings, hosts: &hosts, runs_kernels }, false)?;
        let situation = Situation {
            settings,
            compression: &compression,
            schedules,
            hosts: &hosts,
            model: model.as_ref(),
        };
        let mut explanation = situation.explain(query, (&roles, ends), has_gpus)?;

        explanation.reasons.extend(gap.iter().map(|gap| format!("The tuning file lacks {gap}.")));
        let measures = choices.measures(policy, policy.rules().any(|it| roles.may_have(it.0)));
        if measures && (model.is_none() || gap.is_some()) && explanation.alternatives().len() > 1 {
            let caveat = "A job would measure first, and may then choose another of these.";
            explanation.reasons.push(caveat.into());
        }
        Ok(explanation)
    }

    /// Refuses what joining would.
    fn check_hosts(&self) -> Result<()> {
        match self.host_sizes[..] {
            [ranks] if self.has_gpus && ranks > MAX_RANKS => Err(Error::unsupported(format!(
                "a job of one host can have {MAX_RANKS} ranks on GPUs, not {ranks}"
            ))),
            _ => self.host_sizes.iter().copied().try_for_each(check_seats),
        }
    }
}
