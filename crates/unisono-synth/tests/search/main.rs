//! The search, on known machines and on random ones.

mod bounds;
mod control;
mod quality;
mod sketches;

use std::ops::ControlFlow;

use unisono_schedule::{Link, Node, Topology};
use unisono_synth::solver::Native;
use unisono_synth::{Request, Synthesized, synthesize};
use unisono_types::Result;

const GIB: u64 = 1 << 30;

fn known(name: &str) -> Topology {
    let path = format!("{}/../../examples/topologies/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    Topology::from_toml(&std::fs::read_to_string(path).unwrap(), name).unwrap()
}

fn attempt(topology: &Topology, request: &Request) -> Result<Synthesized> {
    synthesize(topology, request, &Native::default(), &|_| ControlFlow::Continue(()))
}

#[track_caller]
fn search(topology: &Topology, request: &Request) -> Synthesized {
    attempt(topology, request).unwrap()
}

fn changed(mut request: Request, change: impl FnOnce(&mut Request)) -> Request {
    change(&mut request);
    request
}

/// Hosts with a switch each, and a rail for each seat. `number` gives each GPU its rank.
fn rails(hosts: usize, seats: usize, number: impl Fn(usize) -> usize) -> Topology {
    let links = (0..hosts * seats).flat_map(|gpu| {
        let (host, rail) = (format!("host {}", gpu / seats), format!("rail {}", gpu % seats));
        [Link::new(number(gpu), &*host, 100.0, 1.0), Link::new(number(gpu), &*rail, 20.0, 3.0)]
    });
    Topology::new(hosts * seats, links).unwrap()
}

/// A connected graph whose last vertices are switches.
fn random(seed: u64, ranks: usize, switches: usize) -> Topology {
    let (mut random, vertices) = (fastrand::Rng::with_seed(seed), ranks + switches);
    let mut pairs: Vec<_> = (1..vertices).map(|it| (random.usize(..it), it)).collect();
    pairs.extend(
        (0..vertices)
            .map(|_| random.usize(1..vertices))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|it| (random.usize(..it), it)),
    );
    pairs.sort_unstable();
    pairs.dedup();
    let node = |it| if it < ranks { Node::Rank(it) } else { Node::Switch(format!("switch {it}")) };
    let link = |(a, b)| Link::new(node(a), node(b), f64::from(random.u8(1..=20)), random.f64());
    Topology::new(ranks, pairs.into_iter().map(link)).unwrap()
}
