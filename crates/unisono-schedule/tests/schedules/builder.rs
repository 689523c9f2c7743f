//! What the builder fills in, and what it refuses.

use unisono_schedule::operands::*;
use unisono_schedule::{Algorithm, Builder, Operand, Schedule, Share};
use unisono_types::Collective::{self, AllGather, AllReduce, Broadcast};
use unisono_types::{Hosts, Result};

/// The share of rank 1 of 3, with one piece in a segment.
fn share(collective: Collective, write: impl FnOnce(&mut Builder)) -> Result<Share> {
    let hosts = Hosts::single(3);
    let mut builder =
        Builder::new(&Algorithm::OnePhase.outline(collective, &hosts, 0)?, &hosts, 1)?;
    write(&mut builder);
    builder.finish()
}

#[test]
fn the_extent_is_the_first_chunk_unless_one_is_named() {
    let share = share(AllGather, |b| {
        b.step([plain(0)], [plain(2), output(2), output(0)]);
        b.copy(plain(0), plain(2)).sized_like(output(1));
    });
    let extents = share.unwrap().steps.into_iter().map(|step| Operand::Chunk(step.extent));
    assert!(extents.eq([output(2), output(1)]));
}

#[test]
fn a_step_waits_for_the_last_conflict_in_each_other_lane_also_in_place() {
    let share = share(AllGather, |b| {
        b.send(input(0), 0).lane(1);
        b.send(input(0), 2).lane(1);
        b.send(input(0), 2).lane(2);
        b.recv(0, output(0));
        b.copy(input(0), output(1));
        b.send(output(0), 2).lane(2);
    });
    let after: Vec<_> = share.unwrap().steps.into_iter().map(|step| step.after).collect();
    assert_eq!(after, [vec![], vec![], vec![], vec![], vec![1, 2], vec![3]]);
}

#[test]
fn bad_steps_are_errors_that_name_the_step() {
    let refuses = |collective, sources: &[Operand], targets: &[Operand], fault: &str| {
        let share = share(collective, |b| _ = b.step(sources.to_vec(), targets.to_vec()));
        assert_eq!(share.unwrap_err().to_string(), format!("step 0 of rank 1 {fault}"));
    };
    let (own, result) = (&[input(0)], &[output(0)]);
    refuses(AllReduce, own, &[], "needs at least one source and one target");
    refuses(AllReduce, own, &[output(1)], "uses output chunk 1, but the last one is 0");
    refuses(Broadcast, own, result, "uses input chunk 0, but the rank has no such buffer");
    refuses(AllReduce, result, own, "writes input chunk 0, but the input is read-only");
    refuses(AllReduce, own, &[plain(1)], "names its own rank as a peer");
    refuses(AllReduce, own, &[plain(3)], "names rank 3, but there are 3 ranks");
    refuses(AllGather, own, &[wide(0)], "reduces or widens, but all-gather only moves data");
    let fault = "passes on as plain what is no longer one rank's untouched input";
    refuses(AllReduce, &[input(0), plain(0)], &[plain(2)], fault);
    let fault = "has no length: pass an input or output chunk to `sized_like`";
    refuses(AllReduce, &[plain(0)], &[plain(2)], fault);
    let fault = "uses scratch chunk 1048576, but a rank has at most 1048576";
    refuses(AllReduce, own, &[scratch(1 << 20)], fault);
}

#[test]
fn bad_outlines_are_errors() {
    let no_pieces = Schedule::build(AllReduce, &Hosts::single(2), 0, 0, |_| {}).unwrap_err();
    assert_eq!(no_pieces.to_string(), "a segment has 1 to 1048576 pieces, not 0");
    let outline = Algorithm::Ring.outline(AllReduce, &Hosts::single(2), 0).unwrap();
    let no_rank = Builder::new(&outline, &Hosts::single(2), 2).unwrap_err();
    assert_eq!(no_rank.to_string(), "rank 2 is not one of the 2 ranks");
    let other_job = Builder::new(&outline, &Hosts::single(3), 0).unwrap_err();
    assert_eq!(other_job.to_string(), "the hosts hold 3 ranks, but the outline has 2");
}
