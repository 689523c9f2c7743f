//! The program of every process in a lab: it carries out orders, and says how each one ended.

mod calls;
mod orders;
mod system;

use std::time::Duration;
use std::{env, io, process, thread};

use fastrand::Rng;
use unisono::{Communicator, Result, UniqueId};

pub(crate) use calls::{Call, Kind};
pub(crate) use orders::{Failure, Meeting, Order, Outcome, Place, now};

/// Make the test binary run [`obey_orders`] alone.
pub(crate) const ARGUMENTS: [&str; 4] =
    ["rank::obey_orders", "--exact", "--ignored", "--nocapture"];
pub(crate) const IS_RANK: &str = "LAB_RANK";
/// Tells an outcome from what the test runner prints.
pub(crate) const OUTCOME: &str = "[outcome] ";

#[test]
#[ignore = "it is the program of the other tests' ranks"]
fn obey_orders() {
    if env::var_os(IS_RANK).is_none() {
        return;
    }
    let mut rank = Rank::default();
    for line in io::stdin().lines() {
        let order = serde_json::from_str(&line.unwrap()).unwrap();
        let began = now();
        let result = rank.obey(order);
        let outcome = Outcome {
            began,
            ended: now(),
            place: rank.stack.last().map(|Member { comm, .. }| Place {
                rank: comm.rank(),
                ranks: comm.ranks(),
                hosts: comm.hosts(),
            }),
            text: result.clone().unwrap_or_default(),
            failure: result.err().map(Failure::from),
        };
        println!("{OUTCOME}{}", serde_json::to_string(&outcome).unwrap());
    }
}

#[derive(Default)]
struct Rank {
    stack: Vec<Member>,
}

struct Member {
    comm: Communicator,
    calls_made: usize,
}

impl Rank {
    fn obey(&mut self, order: Order) -> Result<String> {
        match order {
            Order::Nothing => {}
            Order::MakeId => return Ok(UniqueId::new()?.to_string()),
            Order::Join { meeting, rank, ranks } => {
                self.stack.push(Communicator::join(&meeting.id()?, rank, ranks)?.into());
            }
            Order::Shrink => *self.top() = self.top().comm.shrink()?.into(),
            Order::Grow { meeting, ranks } => {
                *self.top() = self.top().comm.grow(&meeting.id()?, ranks)?.into();
            }
            Order::Swap => self.stack.last_chunk_mut::<2>().unwrap().reverse(),
            Order::Drop => drop(self.stack.pop().unwrap()),
            Order::Exit => {
                self.stack.clear();
                process::exit(0);
            }

            Order::Call(call) => self.top().make(call)?,
            Order::Repeat(call) => loop {
                self.top().make(call)?;
            },
            Order::RandomCalls { seed, calls, odd } => self.top().make_random(seed, calls, odd)?,
            Order::Send { to, count } => calls::send(&self.top().comm, to, count)?,
            Order::SendAllocated { to, count, times } => {
                calls::send_allocated(&self.top().comm, to, count, times)?
            }
            Order::Recv { from, count } => calls::recv(&self.top().comm, from, count)?,
            Order::Watch => loop {
                self.top().comm.check()?;
                thread::sleep(Duration::from_millis(5));
            },
            Order::AbortAfter(delay) => {
                let handle = self.top().comm.abort_handle();
                thread::spawn(move || {
                    thread::sleep(delay);
                    handle.abort();
                    handle.abort();
                });
            }

            Order::ForkBriefly => system::fork_briefly(|| self.stack.pop().unwrap().comm),
            Order::ForkForGood => return Ok(system::fork_for_good().to_string()),
            Order::LimitMemory(headroom) => system::limit_memory(headroom),
            Order::DenyReadingProcesses => system::deny_reading_processes(),
            Order::RunExample => crate::example::program::main()?,
        }
        Ok(String::new())
    }

    fn top(&mut self) -> &mut Member {
        self.stack.last_mut().expect("the rank has a communicator")
    }
}

impl Member {
    fn make(&mut self, call: Call) -> Result<()> {
        self.calls_made += 1;
        call.make(&self.comm, self.calls_made)
    }

    fn make_random(&mut self, seed: u64, calls: usize, odd: Option<usize>) -> Result<()> {
        let (dice, ranks) = (&mut Rng::with_seed(seed), self.comm.ranks());
        (0..calls).try_for_each(|number| {
            let usual = Call::random(dice, ranks);
            let other = usual.other(dice, ranks);
            self.make(if odd == Some(number) { other } else { usual })
        })
    }
}

impl From<Communicator> for Member {
    fn from(comm: Communicator) -> Self {
        Self { comm, calls_made: 0 }
    }
}
