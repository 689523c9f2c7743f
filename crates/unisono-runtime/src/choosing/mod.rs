//! Decides for each call whether it is compressed, and how. All ranks decide alike, each by itself.

mod alternatives;
mod decision;
mod query;
mod roles;
mod supposition;
mod treatment;

use std::borrow::Cow;

use unisono_observe::log;
use unisono_policy::Role;
use unisono_transport::Rendezvous;
use unisono_types::{Collective, Counts, Result};

pub(crate) use self::decision::Situation;
pub use self::decision::{Alternative, Explanation, Question, Tuner};
pub use self::query::Query;
use self::roles::{Roles, check_sizes};
pub use self::supposition::Supposition;
pub use self::treatment::Treatment;
use crate::membership::Membership;
use crate::plan::Cache;
use crate::settings::Measuring;
use crate::tuning::Model;
use crate::{Call, Communicator, Launch, Route};

pub(crate) struct Chooser {
    roles: Roles,
    model: Option<Model>,
    known: Cache<Question, Treatment>,
}

impl Chooser {
    /// `None` if there is nothing to choose by. It may measure, together with all other ranks.
    pub(crate) fn new(comm: &Communicator, meeting: &Rendezvous) -> Result<Option<Self>> {
        let (membership, choices) = (&*comm.membership, &comm.settings().choices);
        let (policy, stored) = (&membership.compression.policy, choices.stored()?);
        if !choices.has_config()
            && stored.is_none()
            && choices.tuner.is_none()
            && choices.measuring != Measuring::Always
        {
            return Ok(None);
        }
        let job =
            || Launch::detect().ok()?.filter(|_| !choices.is_part_of_job).map(|it| it.ranks());
        let sizes = policy.classifier.map_or(Ok(()), |it| check_sizes(it, comm.ranks(), job()));
        meeting.agree(sizes)?;
        let roles = Roles::new(policy, comm.ranks(), choices.role);
        let (stored, cluster) = (stored.as_deref(), comm.cluster());
        let mut profile = stored.and_then(|tuning| tuning.profile_of(&cluster).cloned());
        let gap = stored.and_then(|tuning| {
            tuning.gap(&cluster, &membership.compression, membership.is_proxied())
        });
        let may_apply = |&(purpose, collective): &_| {
            roles.may_have(purpose) && (collective == Collective::SendRecv || !choices.only_sends)
        };
        let rules: Vec<_> = policy.rules().map(|it| (it.0, it.1)).filter(may_apply).collect();
        let has_intra = |&(purpose, collective): &_| {
            policy.rule(purpose, collective).is_some_and(|it| it.intra.is_some())
        };
        if comm.rank() == 0
            && membership.islands.has_libraries()
            && !policy.autotune.enabled
            && rules.iter().any(has_intra)
        {
            log!(
                Compress,
                Warn,
                "libraries run islands here, so only `inter` codecs apply; UNISONO_ISLAND_LIBRARY=none changes that"
            );
        }
        let measures = choices.measures(policy, !rules.is_empty()) && comm.ranks() > 1;
        match gap.as_ref().filter(|_| comm.rank() == 0) {
            Some(gap) if measures => log!(
                Tuning,
                Warn,
                "the tuning file lacks {gap}, so this communicator measures anew; `unisono tune` stores what it lacks"
            ),
            Some(gap) => log!(Tuning, Info, "the tuning file lacks {gap}"),
            None => {}
        }
        if measures && (profile.is_none() || gap.is_some()) {
            profile = Some(comm.profile_briefly(&rules)?);
        }
        Ok(Some(Self { roles, model: profile.map(Model::new), known: Cache::default() }))
    }

    pub(crate) fn is_watching(&self) -> bool {
        self.roles.is_watching()
    }

    fn treat(&mut self, membership: &Membership, call: &mut Call) -> Result<()> {
        let question = question(membership, call, &self.roles);
        let decide = || {
            let explanation = membership.situation(self.model.as_ref()).decide(&question)?;
            log!(
                Tuning,
                Debug,
                "rank {} decides on {}: {explanation}",
                membership.rank,
                call.signature()
            );
            Ok(explanation.chosen().treatment)
        };
        let is_to_itself = call.route.peer() == Some(membership.rank);
        call.treatment = match self.known.get(&question) {
            _ if is_to_itself || call.counts == Counts::Barrier => Treatment::default(),
            Some(known) => **known,
            None => *self.known.get_or_make(question, decide)?,
        };
        if call.route != Route::Collective {
            call.is_among_coded_sends = call.is_explicit || self.codes_sends_on_gpus(membership);
        } else if self.is_watching() {
            self.roles.observe(call.signature());
        }
        Ok(())
    }

    /// Whether an ordinary send between GPUs of a host may be compressed.
    fn codes_sends_on_gpus(&self, membership: &Membership) -> bool {
        let is_coded = |ends| {
            let purpose = self.roles.purpose(Some(ends));
            let rule = membership.compression.policy.rule(purpose?, Collective::SendRecv)?;
            rule.intra.as_ref()
        };
        membership.compression.has_kernels
            && !membership.situation(None).is_tuned()
            && [[0, 1], [1, 0]].into_iter().any(|ends| is_coded(ends).is_some())
    }
}

fn question(membership: &Membership, call: &Call, roles: &Roles) -> Question {
    let (own, hosts) = (membership.rank, &membership.islands);
    let ends = match call.route {
        Route::Collective => None,
        Route::SendTo(peer) => Some([own, peer]),
        Route::RecvFrom(peer) => Some([peer, own]),
    };
    let bytes = call.count * call.data_type.size() * call.collective.segments(hosts.ranks());
    Question {
        bytes: (call.counts != Counts::Variable).then_some(bytes),
        is_remote: ends.is_some_and(|[from, to]| !hosts.are_together(from, to)),
        is_explicit: call.is_explicit,
        operator: call.op.operator(),
        schedule: membership.schedules.serving(call).map(|it| it.listing.index),
        ..Question::new(call.collective, call.data_type, 0, roles.purpose(ends))
    }
}

impl Membership {
    pub(crate) fn situation<'a>(&'a self, model: Option<&'a Model>) -> Situation<'a> {
        Situation {
            settings: &self.settings,
            compression: &self.compression,
            schedules: &self.schedules,
            hosts: &self.islands,
            model,
        }
    }
}

impl Communicator {
    /// Whether the table alone decides on the call.
    #[inline(always)]
    pub(crate) fn leaves_alone(&self, call: &Call) -> bool {
        self.chooser.is_none() && !call.is_explicit
    }

    /// The calls, each with its treatment. Call it once for each that is made, and in their order.
    pub(crate) fn treated<'a>(&self, calls: &'a [Call]) -> Result<Cow<'a, [Call]>> {
        if calls.iter().all(|call| self.leaves_alone(call)) {
            return Ok(calls.into());
        }
        calls.iter().map(|call| self.treated_one(call.clone())).collect()
    }

    pub(crate) fn treated_one(&self, mut call: Call) -> Result<Call> {
        match &self.chooser {
            Some(chooser) => chooser.borrow_mut().treat(&self.membership, &mut call)?,
            None if call.is_explicit => {
                let roles = Roles::new(&self.membership.compression.policy, self.ranks(), None);
                self.membership.situation(None).decide(&question(
                    &self.membership,
                    &call,
                    &roles,
                ))?;
            }
            None => {}
        }
        Ok(call)
    }

    /// What the communicator does in a training job, as far as that is known.
    pub fn role(&self) -> Option<Role> {
        self.chooser.as_ref()?.borrow().roles.role()
    }

    /// Whether its sends are taken for those between the stages of a pipeline.
    pub fn is_pipeline(&self) -> bool {
        self.chooser.as_ref().is_some_and(|it| it.borrow().roles.is_pipeline)
    }

    /// Labels it. All ranks must do the same between the same two calls.
    pub fn set_role(&self, role: Option<Role>) {
        if let Some(chooser) = &self.chooser {
            chooser.borrow_mut().roles.label(role);
            self.forget_plans();
        }
    }

    /// What a call would use now. A send is to the next rank.
    pub fn explain(&self, query: Query) -> Result<Explanation> {
        let (membership, chooser) =
            (&*self.membership, self.chooser.as_ref().map(|it| it.borrow()));
        let untrained = Roles::new(&membership.compression.policy, self.ranks(), None);
        let (roles, model) =
            chooser.as_ref().map_or((&untrained, None), |it| (&it.roles, it.model.as_ref()));
        let ends = [self.rank(), (self.rank() + 1) % self.ranks()];
        membership.situation(model).explain(query, (roles, ends), self.has_device())
    }
}
