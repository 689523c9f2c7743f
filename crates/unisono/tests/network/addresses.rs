//! Hosts find a way to each other with no setting, and keep to the settings that there are.

use unisono::ErrorKind::PeerLost;

use crate::lab::{Host, Lab, SECOND};
use crate::rank::{Call, Meeting, Order};

const LAYOUT: &[usize] = &[0, 1, 1, 2];
const HOSTS: &[usize] = &[0, 1, 2];

/// The subnet of an interface that hosts list before `eth0`.
const EARLIER: u8 = 50;

/// Joining and the first calls together may not wait for the kernel to give up on an address.
#[track_caller]
fn expect_no_delay(lab: &Lab, settings: &[(&str, &str)]) {
    let job = lab.spawn(LAYOUT, settings);
    let joined = job.all().join(&job.all().new_id());
    job.all().expect_whole(&joined);
    let exchanged = job.all().run(Order::Call(Call::all_to_all(1021)));
    exchanged.expect_ok().within(5 * SECOND, joined[0].began);
    job.all().expect_working();
}

#[test]
fn a_first_interface_that_drops_everything_is_passed_over() {
    let Some(lab) = Lab::new(3) else { return };
    lab.add_network("eno0", EARLIER);
    lab.cut("eno0", HOSTS, HOSTS);
    expect_no_delay(&lab, &[]);
}

/// With the same ports too, a rank that tries it reaches the wrong member of the right job.
#[test]
fn a_first_address_that_every_host_has_is_passed_over() {
    let Some(lab) = Lab::new(3) else { return };
    lab.add_network("eno0", EARLIER);
    for host in &lab.hosts {
        host.shell("ip address flush dev eno0; ip address add 10.0.0.1/16 dev eno0");
    }
    expect_no_delay(&lab, &[]);
    expect_no_delay(&lab, &[("PORTS", "5000-5001")]);
}

fn addresses_of(host: &Host) -> [String; 2] {
    [host.address_in(EARLIER), host.address()].map(|address| format!("{address}:"))
}

#[test]
fn with_no_way_to_rank_0_every_address_tried_is_listed() {
    let Some(lab) = Lab::new(2) else { return };
    lab.add_network("eno0", EARLIER);
    lab.cut("eno0", &[0], &[1]);
    lab.cut("eth0", &[0], &[1]);
    let job = lab.spawn(&[0, 1], &[("TIMEOUT", "2s")]);
    job.all().order_join(&job.all().new_id());
    let [first, second] = addresses_of(&lab.hosts[0]);
    job.only(&[1]).outcomes().saying(&[&first, &second]).taking_under(4 * SECOND);
    job.only(&[0]).outcomes().blaming(&[1]);
}

#[test]
fn with_no_way_between_two_peers_every_address_tried_is_listed() {
    let Some(lab) = Lab::new(3) else { return };
    lab.add_network("eno0", EARLIER);
    lab.cut("eno0", &[1], &[2]);
    lab.cut("eth0", &[1], &[2]);
    let job = lab.spawn(HOSTS, &[("LIVENESS_TIMEOUT", "2s")]);
    // Whether joining already needs that link is the library's affair.
    let mut errors = job.all().join(&job.all().new_id());
    if errors.iter().all(|outcome| outcome.failure.is_none()) {
        errors = job.all().run(Order::Repeat(Call::all_to_all(1)));
    }
    errors.blaming(&[1, 2]).taking_under(5 * SECOND);
    let lists = |message: &str, host| addresses_of(host).iter().all(|it| message.contains(it));
    let mut failures = errors.iter().flat_map(|outcome| &outcome.failure);
    assert!(failures.any(|it| lab.hosts[1..].iter().any(|host| lists(&it.message, host))));
}

#[test]
fn host_names_need_not_resolve_to_anything_useful() {
    let Some(lab) = Lab::new(3) else { return };
    // At first no name resolves at all.
    expect_no_delay(&lab, &[]);

    let names = "127.0.0.1 localhost $(hostname)";
    for host in &lab.hosts {
        host.shell(&format!("echo {names} >/tmp/hosts; mount -n --bind /tmp/hosts /etc/hosts"));
    }
    expect_no_delay(&lab, &[]);

    // As on Debian, only rank 0 itself takes its name for the loopback address.
    for host in &lab.hosts[1..] {
        host.shell(&format!("echo {} host0 >>/etc/hosts", lab.hosts[0].address()));
    }
    let job = lab.spawn(LAYOUT, &[]);
    job.all().expect_whole(&job.all().join(&Meeting::At("host0:5000".into())));
    job.all().expect_working();
}

#[test]
fn a_host_with_one_address_family_meets_one_with_both() {
    let only_ipv4 = "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6";
    let only_ipv6 = "ip -4 address flush dev eth0";
    for (restriction, addresses) in
        [(only_ipv4, ["10.100.0.1", "10.100.0.2"]), (only_ipv6, ["[fd00::1]", "[fd00::2]"])]
    {
        let Some(lab) = Lab::new(2) else { return };
        lab.hosts[0].shell("ip address add fd00::1/64 dev eth0 nodad");
        lab.hosts[1].shell("ip address add fd00::2/64 dev eth0 nodad");
        lab.hosts[1].shell(restriction);
        for layout in [[0, 1, 1], [1, 0, 0]] {
            lab.start(&layout, &[]).all().expect_working();
            let job = lab.spawn(&layout, &[]);
            let meeting = Meeting::At(format!("{}:5000", addresses[layout[0]]));
            job.all().expect_whole(&job.all().join(&meeting));
            job.all().expect_working();
        }
    }
}

#[test]
fn one_setting_gets_through_a_firewall_with_a_port_for_each_process() {
    let Some(lab) = Lab::new(3) else { return };
    for host in &lab.hosts {
        host.shell(
            "nft 'table inet firewall { chain input {
                type filter hook input priority 0; policy drop
                iifname lo accept
                ct state established accept
                tcp dport 5000-5001 accept
            }; }'",
        );
    }
    // The second job finds the ports just as the first has left them.
    for _ in 0..2 {
        let job = lab.start(&[0, 0, 1, 1, 2, 2], &[("PORTS", "5000-5001")]);
        job.all().expect_working();
        job[0].kill();
        job.except(&[0]).run(Order::Watch).expect_error(PeerLost);
        job.except(&[0]).shrink();
    }
}

#[test]
fn too_few_ports_are_an_error_that_names_the_setting() {
    let Some(lab) = Lab::new(2) else { return };
    let job = lab.spawn(&[0, 1, 1], &[("PORTS", "5000"), ("TIMEOUT", "2s")]);
    let errors = job.all().join(&job.all().new_id());
    errors.expect_failure("an error", |_| true);
    let mut failures = errors[1..].iter().flat_map(|outcome| &outcome.failure);
    assert!(failures.any(|failure| failure.message.contains("UNISONO_PORTS")));
}

#[test]
fn data_keeps_to_the_chosen_interface() {
    let Some(lab) = Lab::new(2) else { return };
    lab.add_network("ib0", 150);
    for (choice, used, unused) in
        [("ib", "ib0", "eth0"), ("^eth", "ib0", "eth0"), ("wlan,eth0", "eth0", "ib0")]
    {
        let sent = |interface| lab.hosts.iter().map(|it| it.bytes_sent(interface)).sum::<usize>();
        let before = [used, unused].map(sent);
        lab.start(&[0, 1, 1], &[("INTERFACE", choice)]).all().expect_working();
        assert!(sent(used) - before[0] > 2 << 20, "{choice} did not use {used}");
        // The last job's connections may still have been closing.
        assert!(sent(unused) - before[1] < 2 << 10, "{choice} used {unused}");
    }

    let job = lab.spawn(&[0, 1], &[("INTERFACE", "wlan"), ("TIMEOUT", "2s")]);
    let meeting = Meeting::At(format!("{}:5000", lab.hosts[0].address()));
    job.all().join(&meeting).saying(&["UNISONO_INTERFACE", "wlan"]);
}
