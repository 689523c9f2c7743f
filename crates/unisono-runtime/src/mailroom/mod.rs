//! Sends and receives of host memory that are matched by tag, also from any source.
//!
//! A mailroom has a communicator to itself. Each message is an envelope and then its bytes.

mod sorting;

use std::sync::{Arc, Mutex, OnceLock};

use unisono_transport::{Plane, Watchlist, lock};
use unisono_types::{DataType, Error, Rank, Result};

use self::sorting::Sorter;
use crate::membership::Membership;
use crate::pool::{Duty, Worker};
use crate::{Communicator, Control, Region, Role, Ticket};

/// Any thread may use it.
pub struct Mailroom {
    membership: Arc<Membership>,
    desk: Arc<Mutex<Desk>>,
}

/// A send or a receive.
pub struct Letter {
    /// Whether it is a send.
    pub is_outgoing: bool,
    /// The other end. A receive needs none.
    pub peer: Option<Rank>,
    /// Messages with the same peer and tag keep their order.
    pub tag: i64,
    /// What a send holds, which decides on its codec. A receive follows the send.
    pub data_type: DataType,
    /// Both ends have as many bytes.
    pub buffer: Region,
}

/// A letter that is under way.
pub struct Receipt {
    /// Its end.
    pub ticket: Ticket,
    /// The other end, which a receive knows by then.
    pub peer: Arc<OnceLock<Rank>>,
}

struct Desk {
    sorter: Sorter,
    /// Who sorts while anything is unfinished.
    worker: Option<Arc<Worker>>,
}

struct Round(Mailroom);

impl Mailroom {
    /// Takes over `comm`, of which all ranks must do the same. None may have a GPU.
    pub fn new(comm: Communicator) -> Result<Self> {
        if comm.membership.is_mixed || comm.gpu.is_some() {
            return Err(Error::invalid_argument("tags are for communicators with no GPU"));
        }
        if comm.island.is_some() {
            return Err(Error::invalid_argument(
                "tags are for communicators with no island library",
            ));
        }
        let membership = comm.membership.clone();
        let desk = Desk { sorter: Sorter::new(comm), worker: None };
        Ok(Self { membership, desk: Arc::new(desk.into()) })
    }

    /// A handle for aborting it.
    pub fn control(&self) -> Control {
        Control::new(&self.membership)
    }

    /// As [`Communicator::set_role`], while no letter is under way.
    pub fn set_role(&self, role: Option<Role>) {
        lock(&self.desk).sorter.comm.set_role(role);
    }

    /// Starts all `letters`, or none if one is wrong.
    ///
    /// # Safety
    /// Each buffer must be valid, and free of other use, until its ticket is done.
    pub unsafe fn start(&self, letters: Vec<Letter>) -> Result<Vec<Receipt>> {
        self.membership.check()?;
        let mut desk = lock(&self.desk);
        letters.iter().try_for_each(|letter| desk.sorter.check(letter))?;
        // Hiring can fail, so it comes first.
        let worker = desk.worker.clone().map_or_else(Worker::hire, Ok)?;
        // SAFETY: the caller's contract.
        let receipts = letters.into_iter().map(|it| unsafe { desk.sorter.accept(it) }).collect();
        // A small message needs no other thread. A few turns cover an envelope and its bytes.
        let _ = (0..4).all(|_| desk.sorter.turn(false));
        if desk.worker.is_some() {
            worker.wake();
        } else if desk.sorter.is_busy() {
            let own = Self { membership: self.membership.clone(), desk: self.desk.clone() };
            desk.worker.insert(worker).assign(Box::new(Round(own)));
        }
        Ok(receipts)
    }
}

impl Duty for Round {
    fn owner(&self) -> (&Arc<Membership>, Plane) {
        (&self.0.membership, Plane::Host)
    }

    fn turn(&mut self, is_long: bool) -> bool {
        let sorter = &mut lock(&self.0.desk).sorter;
        sorter.turn(is_long) || !sorter.is_busy()
    }

    fn settle(&mut self) -> bool {
        let mut desk = lock(&self.0.desk);
        let is_busy = desk.sorter.is_busy();
        desk.worker.take_if(|_| !is_busy);
        is_busy
    }

    fn watch(&self, list: &mut Watchlist) {
        lock(&self.0.desk).sorter.watch(list);
    }
}
