//! Those who reach a rank's listener by mistake are ignored, and delay nobody.

use std::io::Write;
use std::net::TcpStream;

use crate::lab::{Host, Lab, SECOND, eventually};
use crate::rank::{Call, Meeting, Order};

/// Visits every port that `target` listens on. Returns the connections that stay open.
fn visit(visitor: &Host, target: &Host) -> Vec<TcpStream> {
    let mut garbage = [0; 4096];
    fastrand::Rng::with_seed(1).fill(&mut garbage);
    let greetings = [&b""[..], b"abc", b"GET / HTTP/1.1\r\n\r\n", &[0xff; 64], &[0; 64], &garbage];
    let mut open = Vec::new();
    for (_, port) in target.listeners() {
        for greeting in greetings {
            let greet = || {
                let mut stream = visitor.connect_to(target, port);
                // The rank is free to hang up first.
                let _ = stream.write_all(greeting);
                stream
            };
            drop(greet());
            open.push(greet());
        }
    }
    open
}

#[test]
fn strangers_disturb_neither_joining_nor_later_connections() {
    let Some(lab) = Lab::new(4) else { return };
    let (visitor, targets) = lab.hosts.split_last().unwrap();
    let job = lab.spawn(&[0, 1, 2], &[]);
    let meeting = Meeting::At(format!("{}:5000", targets[0].address()));
    let join =
        |rank: usize| job[rank].order(&Order::Join { meeting: meeting.clone(), rank, ranks: 3 });

    join(0);
    eventually("rank 0 listens", || targets[0].listeners().iter().any(|it| it.1 == 5000));
    let _early = visit(visitor, &targets[0]);
    join(1);
    join(2);
    job.all().expect_whole(job.all().outcomes().taking_under(2 * SECOND));

    let late: Vec<_> = targets.iter().flat_map(|target| visit(visitor, target)).collect();
    assert!(!late.is_empty(), "nobody listens for connections on first use");
    job.all().run(Order::Call(Call::all_to_all(1021))).expect_ok().taking_under(2 * SECOND);
    job.all().expect_working();
}

#[test]
fn a_rank_of_another_job_is_refused_and_takes_nobodys_place() {
    let Some(lab) = Lab::new(2) else { return };
    let meeting = Meeting::At(format!("{}:5000", lab.hosts[0].address()));
    let join = |rank| Order::Join { meeting: meeting.clone(), rank, ranks: 2 };
    let job = lab.spawn(&[0, 1], &[]);
    job[0].order(&join(0));

    let strays = lab.spawn(&[0, 1], &[("SECRET", "that of another job"), ("TIMEOUT", "2s")]);
    strays.all().run(join(1)).saying(&["another UNISONO_SECRET"]).taking_under(4 * SECOND);

    job[1].order(&join(1));
    job.all().expect_whole(job.all().outcomes().taking_under(2 * SECOND));
    job.all().expect_working();
}

#[test]
fn a_wrong_secret_is_still_named_after_rank_0_has_given_up() {
    let Some(lab) = Lab::new(2) else { return };
    let meeting = Meeting::At(format!("{}:5000", lab.hosts[0].address()));
    let join = |rank| Order::Join { meeting: meeting.clone(), rank, ranks: 2 };
    let first = lab.spawn(&[0], &[("TIMEOUT", "1s")]);
    let stray = lab.spawn(&[1], &[("SECRET", "another"), ("TIMEOUT", "2s")]);
    first[0].order(&join(0));
    stray.all().run(join(1)).saying(&["refused", "another UNISONO_SECRET"]);
}

/// Both jobs have the same port and secret, as those of a launcher's defaults do.
#[test]
fn two_jobs_that_differ_only_in_rank_0s_host_stay_apart() {
    let Some(lab) = Lab::new(2) else { return };
    let jobs = [[0, 1, 1], [1, 0, 1]].map(|layout| lab.spawn(&layout, &[]));
    for job in &jobs {
        job.all().order_join(&Meeting::At(format!("{}:5000", lab.hosts[job[0].host].address())));
    }
    jobs.iter().for_each(|job| job.all().expect_whole(&job.all().outcomes()));
    jobs.iter().for_each(|job| job.all().expect_working());
}
