//! Leaving waits for nobody, and what was sent before still arrives.

use unisono::ErrorKind::PeerLost;

use crate::lab::{Lab, SECOND};
use crate::rank::{Call, Order};

/// 64 KiB, which a send always takes off the caller's hands.
const COUNT: usize = 16 << 10;

#[test]
fn communicators_are_dropped_in_opposite_order_with_data_under_way() {
    let Some(lab) = Lab::new(2) else { return };
    // A message then takes a tenth of a second.
    lab.hosts.iter().for_each(|host| host.throttle("4mbit"));
    for layout in [[0, 0], [0, 1]] {
        let job = lab.start(&layout, &[]);
        job.all().connect();
        job.only(&[1]).run(Order::Swap).expect_ok();
        for (rank, process) in job.iter().enumerate() {
            process.order(&Order::Send { to: 1 - rank, count: COUNT });
            process.order(&Order::Drop);
            process.order(&Order::Recv { from: 1 - rank, count: COUNT });
            process.order(&Order::Drop);
        }
        let [sent, dropped, received, dropped_again] = [(); 4].map(|()| job.all().outcomes());
        sent.expect_ok();
        received.expect_ok();
        dropped.taking_under(SECOND);
        dropped_again.taking_under(SECOND);
    }
}

#[test]
fn a_message_outlives_a_sender_that_the_receiver_never_talked_to() {
    let Some(lab) = Lab::new(3) else { return };
    for layout in [[0, 0, 0], [0, 1, 2]] {
        for (sender, count) in [(0, 2), (1, 2), (1, COUNT)] {
            let job = lab.start(&layout, &[]);
            job[sender].order(&Order::Send { to: 2, count });
            job[sender].order(&Order::Exit);
            job.only(&[sender]).outcomes().expect_ok();
            assert!(job[sender].wait().success());

            let (receiver, recv) = (job.only(&[2]), Order::Recv { from: sender, count });
            receiver.run(recv.clone()).expect_ok();
            receiver.run(recv).expect_error(PeerLost).blaming(&[sender]).taking_under(2 * SECOND);
        }
    }
}

/// This is how every job ends. The slow link keeps the last call's data queued in the first to go.
#[test]
fn ranks_that_exit_after_their_last_call_fail_nobody() {
    let Some(lab) = Lab::new(3) else { return };
    lab.hosts[0].throttle("100mbit");
    for call in [Call::broadcast(500_000, 0), Call::all_reduce(300_000), Call::all_reduce(1)] {
        let job = lab.start(&[0, 1, 1, 2], &[]);
        job.all().order(Order::Call(call));
        job.all().order(Order::Exit);
        job.all().outcomes().expect_ok();
        assert!(job.iter().all(|process| process.wait().success()));
    }
    lab.expect_empty();
}

#[test]
fn the_others_go_on_talking_after_rank_0_has_left() {
    let Some(lab) = Lab::new(3) else { return };
    for layout in [[0, 0, 0], [0, 1, 2]] {
        let job = lab.start(&layout, &[]);
        job[0].order(&Order::Exit);
        assert!(job[0].wait().success());

        job[1].order(&Order::Send { to: 2, count: 1 << 20 });
        job[2].order(&Order::Recv { from: 1, count: 1 << 20 });
        job.only(&[1, 2]).outcomes().expect_ok();

        job[2].order(&Order::Recv { from: 1, count: 1 });
        let killed = job[1].kill();
        job.only(&[2]).outcomes().expect_error(PeerLost).blaming(&[1]).within(2 * SECOND, killed);
    }
}
