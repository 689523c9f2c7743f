//! Hosts that are joined by several links use each for what it can carry.

use crate::lab::{Lab, Settings, eventually};
use crate::rank::Order;

const LINKS: [&str; 2] = ["eth0", "eth1"];
const BYTES: usize = 8 << 20;

fn two_links() -> Option<Lab> {
    Lab::new(2).inspect(|lab| lab.add_network("eth1", 101))
}

/// The part of each host's bytes that `eth1` carries, once both links are in use. They are so slow
/// that even a busy machine can fill them.
fn shares(lab: &Lab, rates: [&str; 2], settings: Settings) -> Vec<f64> {
    for (link, rate) in LINKS.into_iter().zip(rates) {
        lab.hosts.iter().for_each(|host| host.throttle_on(link, rate));
    }
    let job = lab.start(&[0, 1], settings);
    job.all_reduce_bytes(BYTES / 2);
    let mut second = [0; 2];
    let first = lab.hosts[0].bytes_during(LINKS, || {
        second = lab.hosts[1].bytes_during(LINKS, || job.all_reduce_bytes(BYTES));
    });
    let share = |[eth0, eth1]: [usize; 2]| {
        assert!(eth0 + eth1 < BYTES * 5 / 4, "some was sent twice: {eth0} and {eth1}");
        eth1 as f64 / (eth0 + eth1) as f64
    };
    [first, second].map(share).into()
}

#[track_caller]
fn expect_near(shares: &[f64], ideal: f64) {
    assert!(shares.iter().all(|share| (share - ideal).abs() < 0.15), "{shares:.2?}, not {ideal}");
}

#[test]
fn each_link_gets_what_it_really_carries_whatever_it_claims() {
    let Some(lab) = two_links() else { return };
    expect_near(&shares(&lab, ["30mbit", "10mbit"], &[]), 0.25);
    expect_near(&shares(&lab, ["10mbit", "30mbit"], &[("LINK_SPEEDS", "eth0=10G,eth1=5G")]), 0.75);
}

#[test]
fn nics_in_one_subnet_are_all_used() {
    let Some(lab) = Lab::new(2) else { return };
    lab.add_interface("eth1", 101, "eth0");
    for (number, host) in lab.hosts.iter().enumerate() {
        host.shell(&format!(
            "ip address flush dev eth1
             ip address add 10.100.0.1{number}/24 dev eth1
             ip address add fe80::1:{number}/64 dev eth0 nodad
             ip address add fe80::2:{number}/64 dev eth1 nodad"
        ));
    }
    expect_near(&shares(&lab, ["20mbit", "20mbit"], &[]), 0.5);
    expect_near(&shares(&lab, ["20mbit", "20mbit"], &[("INTERFACE", "eth")]), 0.5);
}

#[test]
fn a_link_that_leads_nowhere_or_drops_long_packets_is_left_out() {
    for drops_all in [true, false] {
        let Some(lab) = two_links() else { return };
        if drops_all {
            lab.cut("eth1", &[0], &[1]);
        } else {
            lab.limit_packets("eth1", 1000);
        }
        let job = lab.start(&[0, 1], &[("LOG", "net=info")]);
        let [good, bad] = lab.hosts[0].bytes_during(LINKS, || {
            job.all_reduce_bytes(BYTES);
            eventually("it gives up", || {
                job.iter().any(|it| it.stderr().contains("cannot connect"))
            });
            job.all_reduce_bytes(BYTES);
        });
        assert!(good > 2 * BYTES && bad < 200 << 10, "{good} and {bad}");
    }
}

#[test]
fn a_second_address_or_a_bridge_to_containers_is_not_a_second_link() {
    let Some(lab) = Lab::new(2) else { return };
    for (number, host) in (1..).zip(&lab.hosts) {
        host.shell(&format!(
            "ip address add fd00::{number}/64 dev eth0 nodad
             ip address add 10.7.0.{number}/24 dev eth0 label eth0:1
             ip link add docker0 up type bridge
             ip address add 172.17.0.1/16 dev docker0"
        ));
    }
    let job = lab.start(&[0, 1], &[("LOG", "net=debug"), ("TCP_STREAMS", "1")]);
    job.all_reduce_bytes(BYTES);
    for log in job.iter().map(|process| process.stderr()) {
        assert_eq!(log.matches(" lane: ").count(), 1, "{log}");
    }
}

#[test]
fn any_calls_are_right_with_several_streams_on_several_links() {
    let Some(lab) = two_links() else { return };
    let job = lab.start(&[0, 1, 0, 1, 0], &[("TCP_STREAMS", "3")]);
    let calls =
        || _ = job.all().run(Order::RandomCalls { seed: 2, calls: 150, odd: None }).expect_ok();
    let sent = lab.hosts[0].bytes_during(LINKS, calls);
    assert!(sent.iter().all(|&bytes| bytes > 100 << 10), "{sent:?}");
}

#[test]
fn stripes_outlive_their_sender() {
    let Some(lab) = two_links() else { return };
    LINKS.iter().for_each(|link| lab.hosts[0].throttle_on(link, "20mbit"));
    let (job, count) = (lab.start(&[0, 1], &[]), BYTES / 8);
    let sent = lab.hosts[0].bytes_during(LINKS, || {
        job[0].order(&Order::Send { to: 1, count });
        job[0].order(&Order::Exit);
        job.only(&[1]).run(Order::Recv { from: 0, count }).expect_ok();
    });
    assert!(job[0].wait().success());
    assert!(sent.iter().all(|&bytes| bytes > BYTES / 32), "{sent:?}");
}
