//! Matches the messages that come in with the receives that wait.
//!
//! A peer's next envelope is opened only while some receive could want it. So a wait for a named rank
//! is an ordinary receive, with its deadline and diagnosis. Messages in the way are kept until asked for.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use unisono_transport::Watchlist;
use unisono_types::{DataType, Error, ErrorKind, Fingerprint, Rank, Result};

use super::{Letter, Receipt};
use crate::host::Completion;
use crate::{Caller, Communicator, Region, Ticket};

/// How often sockets that no receive is reading are looked at.
const LOOK_EVERY: Duration = Duration::from_micros(500);

/// What a rank sent before it left may take this long to arrive.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A tag, a number of bytes, and their type.
type Envelope = [i64; 3];

pub(super) struct Sorter {
    pub(super) comm: Communicator,
    wanted: VecDeque<Wanted>,
    /// Messages that came before their receives.
    early: VecDeque<Message>,
    arriving: BTreeMap<Rank, (Arrival, Arc<Completion>)>,
    leaving: Vec<(Box<Envelope>, Arc<Completion>)>,
    /// Since when all other ranks are known to have left.
    deserted: Cell<Option<Instant>>,
}

struct Wanted {
    letter: Letter,
    since: Instant,
    completion: Arc<Completion>,
    source: Arc<OnceLock<Rank>>,
}

struct Message {
    source: Rank,
    tag: i64,
    /// Aligned for any type.
    words: Vec<u64>,
    len: usize,
}

enum Arrival {
    Envelope(Box<Envelope>),
    Expected(Arc<Completion>),
    Early(Message),
}

impl Sorter {
    pub(super) fn new(comm: Communicator) -> Self {
        let (wanted, early, arriving, leaving, deserted) = Default::default();
        Self { comm, wanted, early, arriving, leaving, deserted }
    }

    pub(super) fn check(
        &self,
        Letter { is_outgoing, peer, buffer, data_type, .. }: &Letter,
    ) -> Result<()> {
        let (caller, bytes) = (self.comm.caller(), DataType::U8.into());
        match (is_outgoing, peer) {
            (true, None) => Err(Error::invalid_argument("a send needs a rank to go to")),
            (true, &Some(peer)) => caller.send((*data_type).into(), buffer.clone(), peer).map(drop),
            (false, _) => caller.recv(bytes, buffer.clone(), peer.unwrap_or(0)).map(drop),
        }
    }

    /// # Safety
    /// The letter has been checked, and its buffer is valid until the ticket is done.
    pub(super) unsafe fn accept(&mut self, letter: Letter) -> Receipt {
        let parts = if letter.is_outgoing { 2 } else { 1 };
        let (completion, source) = (Arc::new(Completion::new(parts)), Arc::new(OnceLock::new()));
        let receipt = Receipt { ticket: Ticket::of(completion.clone()), peer: source.clone() };
        if let Some(peer) = letter.peer.filter(|_| letter.is_outgoing) {
            let mut envelope =
                Box::new([letter.tag, letter.buffer.bytes as i64, letter.data_type as i64]);
            for part in [as_bytes(&mut envelope), (letter.buffer, letter.data_type)] {
                // SAFETY: the caller's contract, and the envelope is kept until both have left.
                unsafe { self.queue(true, peer, part, &completion) };
            }
            self.leaving.push((envelope, completion));
            return receipt;
        }
        let wanted = Wanted { letter, since: Instant::now(), completion, source };
        match self.early.iter().position(|it| wanted.fits(it.source, it.tag)) {
            Some(index) => {
                let message = self.early.remove(index).expect("it was just found");
                self.hand_over(message, wanted);
            }
            None => self.wanted.push_back(wanted),
        }
        receipt
    }

    pub(super) fn is_busy(&self) -> bool {
        !(self.wanted.is_empty() && self.arriving.is_empty() && self.leaving.is_empty())
    }

    /// Goes on as far as it can, and says whether anything happened.
    pub(super) fn turn(&mut self, is_long: bool) -> bool {
        let mut moved = self.open_envelopes();
        let finish = &mut |tag: Option<Arc<Completion>>, outcome| {
            tag.expect("all have one").finish_one(outcome)
        };
        moved |= self.comm.host.engine().turn(is_long, finish);
        self.leaving.retain(|(_, completion)| !completion.is_done());
        while let Some((&peer, _)) = self.arriving.iter().find(|(_, (_, it))| it.is_done()) {
            let (arrival, completion) = self.arriving.remove(&peer).expect("it was just found");
            self.take_in(peer, arrival, completion.wait());
        }
        if is_long {
            self.check_open_receives();
        }
        if let Err(error) = self.comm.membership.check() {
            moved |= !self.wanted.is_empty();
            self.wanted.drain(..).for_each(|it| it.completion.finish_one(Err(error.clone())));
        }
        moved
    }

    pub(super) fn watch(&mut self, list: &mut Watchlist) {
        self.comm.host.engine().watch(list);
        list.doorbell();
        if self.comm.membership.spans_hosts() && self.oldest_open_receive().is_some() {
            list.unwatched(LOOK_EVERY);
        }
    }

    fn open_envelopes(&mut self) -> bool {
        let mut peers: Vec<_> = self.wanted.iter().filter_map(|it| it.letter.peer).collect();
        if self.oldest_open_receive().is_some() {
            let idle = (0..self.comm.ranks()).filter(|peer| !self.arriving.contains_key(peer));
            peers.extend(idle.filter(|&peer| self.comm.host.engine().has_message_from(peer)));
        }
        let before = self.arriving.len();
        for peer in peers {
            if !self.arriving.contains_key(&peer) {
                let mut envelope = Box::new(Envelope::default());
                self.receive(peer, as_bytes(&mut envelope), Arrival::Envelope(envelope));
            }
        }
        self.arriving.len() > before
    }

    fn take_in(&mut self, source: Rank, arrival: Arrival, outcome: Result<()>) {
        match arrival {
            Arrival::Expected(completion) => completion.finish_one(outcome),
            _ if outcome.is_err() => {}
            Arrival::Envelope(envelope) => {
                let (tag, len) = (envelope[0], envelope[1] as usize);
                let data_type =
                    DataType::ALL.get(envelope[2] as usize).copied().unwrap_or(DataType::U8);
                // A buffer of another type may not be aligned for the sender's.
                let suits = |it: &Wanted| it.letter.buffer.address.is_multiple_of(data_type.size());
                let first = self.wanted.iter().find(|it| it.fits(source, tag));
                if let Some(wanted) =
                    first.is_some_and(suits).then(|| self.claim(source, tag)).flatten()
                {
                    if self.has_room(&wanted, source, len) {
                        self.receive(
                            source,
                            (wanted.letter.buffer, data_type),
                            Arrival::Expected(wanted.completion),
                        );
                    }
                } else {
                    let mut words = vec![0; len.div_ceil(size_of::<u64>())];
                    let room = Region::host(words.as_mut_ptr().expose_provenance(), len);
                    self.receive(
                        source,
                        (room, data_type),
                        Arrival::Early(Message { source, tag, words, len }),
                    );
                }
            }
            Arrival::Early(message) => match self.claim(source, message.tag) {
                Some(wanted) => self.hand_over(message, wanted),
                None => self.early.push_back(message),
            },
        }
    }

    fn claim(&mut self, source: Rank, tag: i64) -> Option<Wanted> {
        self.wanted.remove(self.wanted.iter().position(|it| it.fits(source, tag))?)
    }

    fn hand_over(&self, message: Message, wanted: Wanted) {
        if self.has_room(&wanted, message.source, message.len) {
            let target = std::ptr::with_exposed_provenance_mut::<u8>(wanted.letter.buffer.address);
            // SAFETY: the contract of `accept`, and the sizes are equal.
            unsafe { target.copy_from_nonoverlapping(message.words.as_ptr().cast(), message.len) };
            wanted.completion.finish_one(Ok(()));
        }
    }

    /// Whether the sizes agree. If not, the receive fails, and so does the communicator.
    fn has_room(&self, wanted: &Wanted, source: Rank, sent: usize) -> bool {
        let Letter { tag, buffer: Region { bytes, .. }, .. } = wanted.letter;
        wanted.source.get_or_init(|| source);
        if sent != bytes {
            let own = self.comm.rank();
            let message = format!(
                "rank {source} sent {sent} bytes with tag {tag}, where rank {own} receives {bytes}"
            );
            wanted.completion.finish_one(Err(
                self.fail(Error::new(ErrorKind::Mismatch, message).blaming(source))
            ));
        }
        sent == bytes
    }

    /// A receive from any rank has nobody to ask, and so keeps its own deadline.
    fn check_open_receives(&self) {
        let Some(Wanted { letter: Letter { tag, .. }, since, .. }) = self.oldest_open_receive()
        else {
            return;
        };
        let (membership, own) = (&self.comm.membership, self.comm.rank());
        let (timeout, waited) = (membership.settings.timeout, since.elapsed());
        let mut others = (0..self.comm.ranks()).filter(|&rank| rank != own);
        let is_deserted =
            self.arriving.is_empty() && others.all(|rank| membership.departure_of(rank).is_some());
        let deserted = is_deserted.then(|| self.deserted.get().unwrap_or_else(Instant::now));
        self.deserted.set(deserted);
        let (kind, why) = if waited > timeout {
            (
                ErrorKind::Timeout,
                format!("within {timeout:?}; raise the timeout if the sender is only slow"),
            )
        } else if deserted.is_some_and(|since| since.elapsed().min(waited) > LAST_WORDS) {
            (ErrorKind::PeerLost, "before all the others had left".into())
        } else {
            return;
        };
        self.fail(Error::new(
            kind,
            format!("no rank sent rank {own} a message with tag {tag} {why}"),
        ));
    }

    fn oldest_open_receive(&self) -> Option<&Wanted> {
        self.wanted.iter().find(|it| it.letter.peer.is_none())
    }

    fn receive(&mut self, source: Rank, into: (Region, DataType), arrival: Arrival) {
        let completion = Arc::new(Completion::new(1));
        // SAFETY: the memory is the arrival's own, or that of a receive which it has yet to finish.
        unsafe { self.queue(false, source, into, &completion) };
        self.arriving.insert(source, (arrival, completion));
    }

    /// # Safety
    /// The buffer must be valid, and free of other use, until `completion` is done.
    unsafe fn queue(
        &mut self,
        is_outgoing: bool,
        peer: Rank,
        (buffer, data_type): (Region, DataType),
        completion: &Arc<Completion>,
    ) {
        let check = if is_outgoing { Caller::send } else { Caller::recv };
        let call = check(self.comm.caller(), data_type.into(), buffer, peer);
        match call.and_then(|call| self.comm.plan_on_host(&self.comm.treated_one(call)?)) {
            // SAFETY: the caller's contract.
            Ok(job) => unsafe { self.comm.host.engine().push(job, Some(completion.clone())) },
            Err(error) => completion.finish_one(Err(self.fail(error))),
        }
    }

    fn fail(&self, error: Error) -> Error {
        self.comm.membership.break_down(Fingerprint::default(), error)
    }
}

impl Wanted {
    fn fits(&self, source: Rank, tag: i64) -> bool {
        self.letter.tag == tag && self.letter.peer.is_none_or(|peer| peer == source)
    }
}

fn as_bytes(envelope: &mut Envelope) -> (Region, DataType) {
    (Region::host(envelope.as_mut_ptr().expose_provenance(), size_of::<Envelope>()), DataType::U8)
}
