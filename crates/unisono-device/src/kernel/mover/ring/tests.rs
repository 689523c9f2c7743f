use super::*;
use crate::kernel::MAX_MOVE_OPERANDS;

/// Reads commands as the kernel does.
struct Reader {
    pinned: Vec<AtomicU64>,
    position: u64,
}

impl Reader {
    fn new() -> Self {
        Self { pinned: (0..PINNED_WORDS).map(|_| AtomicU64::new(0)).collect(), position: 0 }
    }

    fn announce(&self, request: u64) {
        self.pinned[REQUEST_AT].store(request, Relaxed);
    }

    fn word(&self, offset: usize) -> Option<u64> {
        let position = self.position as usize + offset;
        let word = self.pinned[RING_AT + position % RING_WORDS].load(Relaxed);
        let is_fresh = (word >> LAP_BIT) as usize != position / RING_WORDS % 2;
        is_fresh.then_some(word & !(1 << LAP_BIT))
    }

    /// Completes the next command, and returns its header and operands.
    fn complete(&mut self) -> Option<(Header, Vec<u64>)> {
        self.word(0)?;
        let word = |offset| self.word(offset).expect("the command is whole");
        let header: Header = cast(std::array::from_fn::<_, HEADER_WORDS, _>(word));
        let words = HEADER_WORDS + usize::from(header.sources + header.targets);
        let operands = (HEADER_WORDS..words).map(word).collect();
        self.position += words as u64;
        self.pinned[COMPLETED_AT].store(self.position, Relaxed);
        Some((header, operands))
    }
}

fn copy(source: u64, targets: &[u64]) -> MoveJob<'_> {
    MoveJob::Copy { source, targets, bytes: 1 }
}

#[test]
fn commands_arrive_whole_and_in_order_lap_after_lap() {
    let (mut ring, mut reader) = (Ring::default(), Reader::new());
    let targets = |number: u64| -> Vec<u64> {
        let count = if number % 100 == 99 { MAX_MOVE_OPERANDS as u64 } else { 1 + number % 7 };
        (number..number + count).collect()
    };
    let mut posted = 0;
    for number in 0..2000 {
        while posted < 2000 && ring.post(&reader.pinned, &copy(posted, &targets(posted))) {
            posted += 1;
        }
        assert!(!ring.is_idle(&reader.pinned));
        assert_eq!(reader.complete().unwrap().1, [vec![number], targets(number)].concat());
    }
    assert!(ring.is_idle(&reader.pinned) && reader.complete().is_none());
    assert!(reader.position > 4 * RING_WORDS as u64);
}

#[test]
fn a_full_ring_has_room_to_finish() {
    for targets in 1..=8 {
        let (mut ring, mut reader) = (Ring::default(), Reader::new());
        reader.announce(1);
        assert_eq!(ring.take_request(&reader.pinned), Some(1));
        let targets = vec![7; targets];
        let posted = (0..).take_while(|_| ring.post(&reader.pinned, &copy(3, &targets))).count();
        ring.finish(&reader.pinned);
        for _ in 0..posted {
            assert_eq!(reader.complete().unwrap().1[1..], targets);
        }
        assert!(ring.is_idle(&reader.pinned));
        assert_eq!(reader.complete().unwrap().0.kind, KIND_FINISH);
    }
}

#[test]
fn each_announcement_is_taken_once_and_finished_once() {
    let (mut ring, mut reader) = (Ring::default(), Reader::new());
    for _ in 0..2 {
        assert_eq!(ring.take_request(&reader.pinned), None);
        reader.announce(9);
        assert_eq!(ring.take_request(&reader.pinned), Some(9));
        ring.finish(&reader.pinned);
        ring.finish(&reader.pinned);
        assert!(reader.complete().is_some() && reader.complete().is_none());
    }
}

#[test]
fn a_job_that_writes_nothing_is_not_sent() {
    let (mut ring, mut reader) = (Ring::default(), Reader::new());
    assert!(ring.post(&reader.pinned, &copy(3, &[])));
    assert!(ring.post(&reader.pinned, &MoveJob::Copy { source: 0, targets: &[0], bytes: 0 }));
    assert!(ring.is_idle(&reader.pinned) && reader.complete().is_none());
}

#[test]
#[should_panic(expected = "at most 4096 sources and as many targets, not 4097")]
fn a_job_that_could_never_fit_is_not_left_to_be_retried() {
    Ring::default().post(&Reader::new().pinned, &copy(3, &[7; MAX_MOVE_OPERANDS + 1]));
}
