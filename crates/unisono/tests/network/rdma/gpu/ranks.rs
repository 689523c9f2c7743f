//! These run one at a time, in a process that has the stand-in. Its device memory faults when the
//! processor touches it, and its kernel crashes if it reads a tile that has not been flushed.

use unisono::{ErrorKind, Result};

use super::job::{Place, Rank, Reach, host_bytes_during, join, on_all, side_by_side, start};
use crate::lab::{Host, eventually};

const REQUIRE: Option<&str> = Some("require");
const PAIR: [Place; 2] = [(0, "left0", REQUIRE), (1, "right0", REQUIRE)];
/// Elements of a call that is several tiles long, and ends in a short one.
const LONG: usize = 100_003;

#[track_caller]
fn expect_errors<T>(outcomes: Vec<Result<T>>, phrases: &[&str]) {
    for outcome in outcomes {
        let message = outcome.err().expect("it fails").to_string();
        assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
    }
}

#[test]
#[ignore = "for the stand-in"]
fn tiles_take_both_rails_and_never_touch_the_host() {
    Reach::ByDmaBuf.impose();
    let mut ranks = start(&[(0, "left", REQUIRE), (1, "right", REQUIRE)]);
    // The second rail connects meanwhile. One call goes round the rings.
    eventually("both rails carry tiles", || {
        let all_reduce = || on_all(&mut ranks, |rank| rank.all_reduce(6 * LONG));
        let rails = Host::this_machine(0)
            .bytes_during(["left0", "left1"], || assert_eq!(host_bytes_during(all_reduce), 0));
        rails.iter().all(|&bytes| bytes > 100 << 10)
    });
}

#[test]
#[ignore = "for the stand-in"]
fn gpus_that_share_a_host_keep_only_their_own_traffic_on_it() {
    Reach::ByDmaBuf.impose();
    let staged_bytes = |access| {
        let mut ranks = start(&[(0, "left0", access), (0, "left0", access), (1, "right0", access)]);
        host_bytes_during(|| on_all(&mut ranks, |rank| rank.all_reduce(LONG)))
    };
    let (direct, staged) = (staged_bytes(REQUIRE), staged_bytes(Some("off")));
    assert!(0 < direct && direct < staged, "{direct} and {staged}");
}

#[test]
#[ignore = "for the stand-in"]
fn peers_may_have_no_gpu_or_no_rdma_and_calls_may_be_on_the_host() {
    Reach::ByDmaBuf.impose();
    let mut ranks = start(&[PAIR[0], PAIR[1], (2, "right0", None), (3, "off", Some("prefer"))]);
    on_all(&mut ranks, |rank| rank.all_reduce(LONG));
    // With no kernel to read its tiles, its NIC has to fetch them, also from the ring's end.
    ranks[1].stream = None;
    on_all(&mut ranks, |rank| rank.all_reduce(5 * LONG));
}

#[test]
#[ignore = "for the stand-in"]
fn tiles_wait_for_a_busy_receiver_and_outlive_their_sender() {
    Reach::AsPeerMemory.impose();
    let [sender, receiver] = start(&PAIR).try_into().ok().unwrap();
    sender.send(1, 1).and_then(|()| receiver.recv(1, 0)).unwrap();
    let staged = host_bytes_during(|| {
        sender.send(LONG, 1).unwrap();
        drop(sender);
        receiver.recv(LONG, 0).unwrap();
    });
    assert_eq!(staged, 0);
    assert_eq!(receiver.recv(LONG, 0).unwrap_err().kind(), ErrorKind::PeerLost);
}

#[test]
#[ignore = "for the stand-in"]
fn a_tile_of_another_call_is_refused() {
    Reach::ByDmaBuf.impose();
    let call = |rank: Rank| rank.all_reduce(LONG + 2 * rank.comm.rank());
    for outcome in side_by_side(start(&PAIR), call) {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Mismatch);
    }
}

#[test]
#[ignore = "for the stand-in"]
fn a_failed_flush_is_named_on_every_rank() {
    Reach::ByDmaBuf.impose();
    let mut ranks = start(&PAIR);
    Reach::OverABlockedBus.impose();
    let outcomes = side_by_side(&mut ranks, |rank| rank.all_reduce(LONG));
    expect_errors(outcomes, &["RDMA on", "in a read of GPU memory", "status 11"]);
}

#[test]
#[ignore = "for the stand-in"]
fn what_is_required_and_impossible_fails_the_join_on_every_rank() {
    for (reach, ports, problem) in [
        (Reach::NotAtAll, "right0", "is nvidia-peermem loaded?"),
        (Reach::OverABlockedBus, "right0", "on right0, in a read of GPU memory"),
        (Reach::ByDmaBuf, "off", "it has no RDMA port"),
    ] {
        reach.impose();
        let outcomes = join(&[(0, "left0", None), (1, ports, REQUIRE)]);
        expect_errors(outcomes, &["rank 1 cannot meet UNISONO_RDMA_GPU=require", problem]);
    }
}

#[test]
#[ignore = "for the stand-in"]
fn what_is_preferred_and_impossible_is_staged() {
    Reach::NotAtAll.impose();
    let mut ranks = start(&PAIR.map(|(host, ports, _)| (host, ports, Some("prefer"))));
    let staged = host_bytes_during(|| on_all(&mut ranks, |rank| rank.all_reduce(LONG)));
    assert!(staged >= 16 * LONG, "{staged}");
}
