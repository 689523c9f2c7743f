//! The process that made an id tells ranks on other hosts where rank 0 is.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use unisono_types::{Error, Result};

use crate::net::{Contact, Door, Gate, Network, Unreached, Wire, dial, dial_locally};
use crate::secret::{Name, Secret};
use crate::{Monitor, lock};

/// The first message. Ids derived from one share its signpost, so each names its meeting.
#[derive(Serialize, Deserialize)]
enum Request {
    /// From rank 0. It holds while the connection does, and one more message says that all have met.
    Post(Name, Contact),
    /// The answer is the contact, if it has been posted.
    Ask(Name),
}

#[derive(Default)]
pub(crate) struct Signpost {
    door: OnceLock<Door>,
    posts: Mutex<HashMap<Name, Contact>>,
    tenure: Mutex<Tenure>,
}

#[derive(Default)]
enum Tenure {
    /// It goes with the last copy of its id.
    #[default]
    Unannounced,
    /// The id is out in the world, and its maker may well have dropped it.
    Awaited(#[expect(dead_code, reason = "it keeps itself alive")] Arc<Signpost>),
    Used,
}

impl Signpost {
    pub(crate) fn put_up(secret: &Secret, network: &Network) -> Result<(Arc<Self>, Contact)> {
        let (monitor, signpost) = (Monitor::get()?, Arc::<Self>::default());
        let (gate, contact) = Gate::open(&monitor, network)?;
        let weak = Arc::downgrade(&signpost);
        let receive = move |wire| _ = tokio::spawn(Self::serve(weak.clone(), wire));
        let mut door = Door::open(&monitor, door_of(secret), receive)
            .map_err(|cause| Error::system("listen for the job's ranks", cause))?;
        door.open_to_other_hosts(gate);
        signpost.door.get_or_init(|| door);
        Ok((signpost, contact))
    }

    pub(crate) fn stay_until_used(self: &Arc<Self>) {
        let mut tenure = lock(&self.tenure);
        if matches!(*tenure, Tenure::Unannounced) {
            *tenure = Tenure::Awaited(self.clone());
        }
    }

    async fn serve(signpost: Weak<Self>, wire: Wire) -> io::Result<()> {
        let request = wire.hear().await?;
        let Some(signpost) = signpost.upgrade() else { return Ok(()) };
        match request {
            Request::Ask(meeting) => {
                let contact = lock(&signpost.posts).get(&meeting).cloned();
                wire.say(&contact).await
            }
            Request::Post(meeting, contact) => {
                lock(&signpost.posts).insert(meeting, contact.clone());
                let outcome = wire.hear::<()>().await;
                lock(&signpost.posts)
                    .retain(|name, posted| (name, &*posted) != (&meeting, &contact));
                outcome.map(|()| *lock(&signpost.tenure) = Tenure::Used)
            }
        }
    }
}

/// A signpost, as others know it.
#[derive(Clone)]
pub(super) struct Directions {
    pub(super) secret: Secret,
    pub(super) contact: Contact,
    pub(super) meeting: Name,
}

impl Directions {
    /// Keeps rank 0's contact posted until `met` is told or dropped. It cannot fail: ranks on one
    /// host meet without it, even if the id's maker has exited.
    pub(super) async fn post(self, own: Contact, mut met: oneshot::Receiver<()>) {
        let request = Request::Post(self.meeting, own);
        let mut limit = Duration::from_millis(250);
        let post = async {
            loop {
                if let Ok(wire) = self.reach(limit).await
                    && wire.say(&request).await.is_ok()
                {
                    return wire;
                }
                tokio::time::sleep(limit / 10).await;
                limit = (limit * 2).min(Duration::from_secs(10));
            }
        };
        let mut post = std::pin::pin!(post);
        let (wire, outcome) = tokio::select! {
            wire = &mut post => (Some(wire), met.await),
            outcome = &mut met => (tokio::time::timeout(Duration::from_secs(1), post).await.ok(), outcome),
        };
        if let (Some(wire), Ok(())) = (wire, outcome) {
            // If this is lost, the signpost stays up for as long as its process lives.
            let _ = wire.say(&()).await;
        }
    }

    /// Where rank 0 is, if it has said so yet.
    pub(super) async fn ask(&self, limit: Duration) -> Result<Option<Contact>, Unreached> {
        let wire = self.reach(limit).await?;
        let ask = async {
            wire.say(&Request::Ask(self.meeting)).await?;
            wire.hear().await
        };
        Ok(tokio::time::timeout(limit, ask).await.ok().and_then(Result::ok).flatten())
    }

    async fn reach(&self, limit: Duration) -> Result<Wire, Unreached> {
        let secret = door_of(&self.secret);
        match dial_locally(&secret, limit).await {
            Err(absent) if absent.is_absent => {
                Ok(dial(&secret, &self.contact, None, limit).await?.0)
            }
            outcome => outcome,
        }
    }
}

fn door_of(secret: &Secret) -> Secret {
    secret.derive("signpost")
}
