//! All ranks' memory, which checks each access against those that it conflicts with.

use std::collections::HashMap;

use unisono_schedule::Site;
use unisono_types::Rank;

use crate::fault::{Checked, require};
use crate::value::{Length, Value};

/// A site with its owner. Sites that share memory have one name, and none is `Inbound`.
///
/// The number says which tile of a chunk it is, or to which round a slot or a packet belongs.
pub(crate) type Place = (Rank, Site, usize);

/// For each rank, the last of its phases that is known to have happened.
#[derive(Clone, Debug)]
pub(crate) struct Clock(Vec<usize>);

impl Clock {
    pub(crate) fn new(ranks: usize) -> Self {
        Self(vec![0; ranks])
    }

    pub(crate) fn tick(&mut self, rank: Rank) {
        self.0[rank] += 1;
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = *other.max(own));
    }

    /// The move with this index in the current phase of `rank`, whose clock this is.
    pub(crate) fn at(&self, rank: Rank, movement: usize) -> Now<'_> {
        Now { event: Event { rank, tick: self.0[rank], movement }, clock: self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Event {
    rank: Rank,
    tick: usize,
    movement: usize,
}

/// An event with all that happens before it.
#[derive(Clone, Copy)]
pub(crate) struct Now<'a> {
    event: Event,
    clock: &'a Clock,
}

impl Now<'_> {
    fn must_follow(self, earlier: Event, place: Place) -> Checked {
        let Self { event, clock } = self;
        let follows = if earlier.rank == event.rank {
            // A move reads each element before it writes it.
            earlier.tick < event.tick || earlier == event
        } else {
            earlier.tick <= clock.0[earlier.rank]
        };
        require!(follows, Race, "{earlier:?} and {event:?} race for {place:?}");
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    pub(crate) value: Value,
    pub(crate) length: Length,
    /// Which tile of its chunks it is.
    pub(crate) index: usize,
    pub(crate) wide: bool,
}

#[derive(Default)]
struct Cell {
    tile: Option<Tile>,
    write: Option<Event>,
    reads: Vec<Event>,
}

#[derive(Default)]
pub(crate) struct Memory(HashMap<Place, Cell>);

impl Memory {
    /// `None` where there is nothing of use.
    pub(crate) fn read(&mut self, now: Now<'_>, place: Place) -> Checked<Option<Tile>> {
        let cell = self.0.entry(place).or_default();
        if let Some(write) = cell.write {
            now.must_follow(write, place)?;
        }
        cell.reads.push(now.event);
        Ok(cell.tile.clone())
    }

    pub(crate) fn write(&mut self, now: Now<'_>, place: Place, tile: Option<Tile>) -> Checked {
        let cell = self.0.entry(place).or_default();
        for earlier in cell.write.replace(now.event).into_iter().chain(cell.reads.drain(..)) {
            now.must_follow(earlier, place)?;
        }
        cell.tile = tile;
        Ok(())
    }
}
