//! What goes over the wire, and what does not.

use crate::lab::{Lab, eventually};
use crate::rank::Order;

#[test]
fn an_all_reduce_sends_the_least_possible_on_each_hosts_link() {
    const BYTES: usize = 12 << 20;
    let Some(lab) = Lab::new(3) else { return };
    let job = lab.start(&[1, 0, 2, 0, 1, 0], &[]);
    let sent = || lab.hosts.iter().map(|host| host.bytes_sent("eth0"));
    let before: Vec<_> = sent().collect();
    job.all_reduce_bytes(BYTES);

    let hosts = lab.hosts.len();
    let least = BYTES * 2 * (hosts - 1) / hosts;
    for (host, (after, before)) in sent().zip(before).enumerate() {
        let share = (after - before) as f64 / least as f64;
        // Headers and acknowledgements come on top.
        assert!((0.98..1.1).contains(&share), "host {host} sent {share:.3} times the least");
    }
}

#[test]
fn a_job_on_one_host_keeps_off_the_network() {
    let Some(lab) = Lab::new(2) else { return };
    let host = &lab.hosts[0];
    let job = lab.start(&[0, 0, 0], &[]);
    job.all().expect_working();
    assert!(host.bytes_sent("lo") < 100 << 10, "the data went through TCP");
    eventually("nothing listens on an outside address", || {
        host.listeners().iter().all(|(address, _)| ["127.0.0.1", "[::1]"].contains(&&**address))
    });
    drop(job);
    assert_eq!(host.bytes_sent("eth0"), 0);
}

#[test]
fn peers_connect_only_when_first_needed() {
    let Some(lab) = Lab::new(3) else { return };
    let job = lab.start(&[0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2], &[("TCP_STREAMS", "1")]);
    let connections = || lab.hosts[1].connections_with(&lab.hosts[2]);
    let pairs = 4 * 4;
    let at_first = connections();
    assert!(at_first <= pairs / 2, "{at_first} connections before any call");

    let exchange = || {
        job[5].order(&Order::Send { to: 11, count: 5 });
        job[11].order(&Order::Recv { from: 5, count: 5 });
        job.only(&[5, 11]).outcomes().expect_ok();
        connections() - at_first
    };
    let added = exchange();
    assert!((1..=2).contains(&added), "one message added {added} connections");
    assert_eq!(exchange(), added, "the second message did not use the connection of the first");
}
