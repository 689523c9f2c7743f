use std::time::Duration;

use serde_json::{Value, json};

use super::message::MESSAGE_LIMIT;
use super::*;
use crate::mutation::{fuzz, mutate};
use crate::net::dial_locally;
use crate::{Capacity, MemoryFile};

const PATIENCE: Duration = Duration::from_secs(10);

/// Rank 0, on a host of its own, of three that the test speaks for.
fn endpoint() -> Endpoint {
    let capacity =
        Capacity { seats: 1, ranks: 3, messages: 2, area_bytes: 1, has_device_plane: false };
    let region = SharedRegion::map(MemoryFile::create(0).unwrap().into(), capacity).unwrap();
    let hosts = Hosts::new([0, 1, 1]);
    let place = Placement { rank: 0, hosts, is_thread: vec![true], region: region.into() };
    let network = Network { interfaces: "lo".parse().unwrap(), ..Network::default() };
    Endpoint::open(&Invitation::local().unwrap(), place, &network).unwrap().0
}

/// Sends `frames` on a new connection. True if the endpoint then answers a census, rather than
/// hanging up.
fn is_tolerated(endpoint: &Endpoint, frames: Vec<Frame>) -> bool {
    let door = door_of(&endpoint.0.secret, 0);
    let talk = async move {
        let wire = dial_locally(&door, PATIENCE).await.unwrap();
        for frame in frames.iter().chain([&Frame::of(&Message::CensusWanted(Plane::Host))]) {
            let _ = wire.send(frame).await;
        }
        while let Ok(frame) = wire.receive(MESSAGE_LIMIT).await {
            match frame.parse() {
                Ok(Message::Census(_)) => return true,
                Ok(_) => {}
                // A port's answer.
                Err(_) => break,
            }
        }
        false
    };
    endpoint.0.monitor.run(async { tokio::time::timeout(PATIENCE, talk).await }).expect("no hang")
}

fn link() -> Frame {
    Frame::of(&Greeting::Link { from: 1 })
}

/// One of each kind, with every part filled in.
fn messages() -> Vec<Value> {
    let call = Fingerprint { call: 0x7_0000_0121, count: 100 };
    let failure = Report { call, culprit_call: call, ..Report::new(Cause::Mismatch, 1, 2) };
    let voter = json!({
        "wish": { "InEpoch": 0 }, "decided": [[2]], "promised": [1, 1], "accepted": [[1, 1], [2]],
    });
    let calls = Plane::ALL.map(|_| [call]);
    let status = json!({
        "calls": calls, "has_left": false, "failure": failure, "voter": voter, "unacknowledged_by": [0],
    });
    let proposal = json!({ "epoch": 1, "ballot": [2, 1], "verdict": [1, 2] });
    let place = Whereabouts { wait: Some((0, call)), calls: vec![call], ..Default::default() };
    vec![
        json!({ "Status": status }),
        json!({ "Question": [status, proposal] }),
        json!({ "Died": 2 }),
        json!({ "Census": [place, place] }),
    ]
}

#[test]
fn damaged_messages_never_panic_hang_or_name_a_rank_that_does_not_exist() {
    let (messages, mut outcomes) = (messages(), [0; 2]);
    fuzz(|dice| {
        let endpoint = endpoint();
        let line = Line { peer: 1, plane: Plane::Host, sender: Some(1), lane: 0 };
        let mut frames = vec![match dice.u8(..8) {
            0 => mutate(&Greeting::Port(line, crate::port::Route::Best), dice),
            1 => mutate(&Greeting::Link { from: 1 }, dice),
            _ => link(),
        }];
        frames.extend((0..3).map(|_| mutate(&messages[dice.usize(..messages.len())], dice)));
        outcomes[usize::from(is_tolerated(&endpoint, frames))] += 1;
        assert!(is_tolerated(&endpoint, vec![link()]), "it has stopped answering");
        if let Some(report) = endpoint.board().report() {
            assert!(report.reporter < 3 && report.culprit < 3, "{} {report:?}", report.call);
        }
        assert!(endpoint.state().peers.keys().all(|&rank| rank < 3));
        if endpoint.state().voter.epoch() > 0 {
            let survivors = endpoint.agree_on_survivors(0, PATIENCE, None);
            assert!(survivors.is_err() || survivors.is_ok_and(|it| it.unwrap()[0] == 0));
        }
        endpoint.leave();
    });
    assert!(
        outcomes.iter().all(|&count| count > outcomes.iter().sum::<usize>() / 20),
        "{outcomes:?}"
    );
}

#[test]
fn a_message_over_the_limit_fails_the_communicator_and_names_its_sender() {
    let endpoint = endpoint();
    let well_formed = messages().into_iter().skip(2).map(|it| Frame::of(&it));
    assert!(is_tolerated(&endpoint, [link()].into_iter().chain(well_formed).collect()));
    assert_eq!(endpoint.board().report(), None);

    let too_long = Frame { bytes: (MESSAGE_LIMIT as u32 + 1).to_le_bytes().into(), files: vec![] };
    assert!(!is_tolerated(&endpoint, vec![link(), too_long]));
    let report = endpoint.board().report().unwrap();
    assert!(report.culprit == 1 && report.detail.contains("over the limit"), "{report:?}");
    endpoint.leave();
}

/// The last message of a set-up may reach only some ranks. The rest would be too few to go on.
#[test]
fn ranks_follow_one_that_has_settled_in_the_epoch_before() {
    let (endpoint, mut status) = (endpoint(), messages().remove(0));
    status["Status"]["voter"]["wish"] = json!({ "Settled": 0 });
    assert!(is_tolerated(&endpoint, vec![link(), Frame::of(&status)]));
    assert_eq!(endpoint.agree_on_survivors(0, PATIENCE, None).unwrap(), Some(vec![0, 1]));
    assert_eq!(endpoint.agree_on_survivors(1, PATIENCE, None).unwrap(), None);
    endpoint.leave();
}

#[test]
fn an_errand_keeps_its_deadline_while_the_courier_is_held_up() {
    let (endpoint, (release, held)) = (endpoint(), std::sync::mpsc::channel::<()>());
    Monitor::courier().unwrap().spawn(async move { _ = held.recv_timeout(PATIENCE) });
    let send = |timeout| endpoint.send_errand(1, (Errand::Signal, None, vec![]), false, timeout);
    let started = std::time::Instant::now();
    assert_eq!(send(Duration::from_millis(50)).unwrap_err(), "it does not answer");
    let too_long = Frame { bytes: (MESSAGE_LIMIT as u32 + 1).to_le_bytes().into(), files: vec![] };
    assert!(!is_tolerated(&endpoint, vec![link(), too_long]));
    assert_eq!(send(PATIENCE).unwrap_err(), "the communicator has failed");
    assert!(started.elapsed() < PATIENCE / 2);
    drop(release);
    endpoint.leave();
}
