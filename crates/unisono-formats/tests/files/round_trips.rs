//! What is written and read back is the same algorithm.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use unisono_formats::{Format, Placements, ScheduleFile, losses, write};
use unisono_schedule::operands::{input, output, plain};
use unisono_schedule::{Algorithm, Buffer, Channel, Chunk, Coding, Operand, Protocol, Schedule};
use unisono_types::{Collective, Hosts};

use crate::judge::judge_xml;
use crate::{accepted, assert_refused, edited, public_files};

fn built_ins() -> impl Iterator<Item = ScheduleFile> {
    let shapes: [&[u8]; 6] =
        [&[0], &[0, 0], &[0; 5], &[0; 8], &[0, 0, 0, 1, 1, 1], &[0, 1, 0, 2, 1]];
    let calls =
        shapes.into_iter().flat_map(|hosts| Collective::ALL.iter().map(move |&it| (hosts, it)));
    calls.flat_map(|(hosts, collective)| {
        let root = if collective.has_root() { hosts.len() / 2 } else { 0 };
        let fits = collective != Collective::SendRecv || hosts.len() == 2;
        Algorithm::ALL.iter().filter(move |it| fits && it.supports(collective)).map(
            move |algorithm| {
                let schedule = algorithm.schedule(collective, &Hosts::new(hosts), root).unwrap();
                ScheduleFile::new(format!("{algorithm} {collective} {hosts:?}"), schedule).unwrap()
            },
        )
    })
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// For each output chunk, a digest of how its sum is grouped and of the way that each part took.
fn pedigrees(Schedule { shares, .. }: &Schedule) -> BTreeMap<(usize, Chunk), u64> {
    let mut memory = HashMap::new();
    let mut wires = HashMap::<_, VecDeque<u64>>::new();
    let mut pending: Vec<_> = shares.iter().map(|share| share.steps.iter().peekable()).collect();
    while pending.iter_mut().any(|steps| steps.peek().is_some()) {
        for (rank, steps) in pending.iter_mut().enumerate() {
            while let Some(step) = steps.next_if(|step| {
                let wanted = |from| step.senders().filter(|&it| it == from).count();
                step.senders()
                    .all(|from| wires.get(&(from, rank)).map_or(0, VecDeque::len) >= wanted(from))
            }) {
                let values = step.sources.iter().map(|&source| match source {
                    Operand::Peer(from, _) => {
                        wires.get_mut(&(from, rank)).unwrap().pop_front().unwrap()
                    }
                    _ => memory
                        .get(&(rank, source))
                        .copied()
                        .unwrap_or_else(|| digest((rank, source))),
                });
                let value = values.reduce(|a, b| digest((a.min(b), a.max(b)))).unwrap();
                for &target in &step.targets {
                    match target {
                        Operand::Peer(to, _) => {
                            wires.entry((rank, to)).or_default().push_back(digest((value, to)))
                        }
                        _ => _ = memory.insert((rank, target), value),
                    }
                }
            }
        }
    }
    let chunks = memory
        .into_iter()
        .filter_map(|((rank, place), value)| Some(((rank, place.chunk()?), value)));
    chunks.filter(|((_, chunk), _)| chunk.buffer == Buffer::Output).collect()
}

/// Exports `file`, has it judged as MSCCL would run it, and compares what is read back.
#[track_caller]
pub(crate) fn assert_survives_xml(file: &ScheduleFile) -> String {
    let xml = write(file, Format::Msccl).unwrap();
    let window = if xml.contains("Simple") { 2 } else { 8 };
    assert_eq!(judge_xml(&xml, file.schedule.outline.root, Some(window)), Ok(()), "{xml}");
    let back = accepted(&xml);
    let facts = |it: &ScheduleFile| {
        let outline = it.schedule.outline;
        (
            it.name.clone(),
            it.bytes.clone(),
            it.placements,
            outline.collective,
            outline.root,
            outline.pieces,
        )
    };
    assert_eq!((facts(&back), &back.remarks[..]), (facts(file), &[][..]));
    assert_eq!(pedigrees(&back.schedule), pedigrees(&file.schedule), "{xml}");
    xml
}

#[track_caller]
pub(crate) fn assert_survives_json(file: &ScheduleFile) {
    let text = write(file, Format::Json).unwrap();
    let mut back = accepted(&text);
    // A built-in algorithm's bounds may be loose, and a file's are measured.
    let (ours, theirs) = (&mut back.schedule.outline, file.schedule.outline);
    (ours.slots, ours.messages_per_pair) = (theirs.slots, theirs.messages_per_pair);
    (ours.wide, ours.stages) = (theirs.wide, theirs.stages);
    assert_eq!(&back, file, "{text}");
}

#[test]
fn every_built_in_algorithm_survives_both_formats() {
    let mut exported = 0;
    for mut file in built_ins() {
        assert_survives_json(&file);
        if file.schedule.outline.collective == Collective::SendRecv {
            continue;
        }
        for (in_place, out_of_place) in [(true, true), (true, false), (false, true)] {
            file.placements = Placements { in_place, out_of_place };
            assert_survives_xml(&file);
            exported += 1;
        }
    }
    assert!(exported > 500, "only {exported}");
}

#[test]
fn the_public_files_survive_both_formats() {
    for file in public_files().iter().map(|text| accepted(text)) {
        assert_survives_json(&file);
        assert_survives_xml(&file);
    }
}

fn file_of(algorithm: Algorithm, collective: Collective, ranks: usize) -> ScheduleFile {
    ScheduleFile::new("a", algorithm.schedule(collective, &Hosts::single(ranks), 0).unwrap())
        .unwrap()
}

#[test]
fn names_sizes_and_protocols_survive() {
    for collective in [Collective::AllGather, Collective::Gather] {
        let mut file = file_of(Algorithm::OnePhase, collective, 4);
        (file.name, file.bytes) = (r#"<a & "b's"> \ ü"#.into(), 64..=4096);
        file.protocol = Some(Protocol::Packets);
        assert_survives_json(&file);
        let xml = assert_survives_xml(&file);
        assert_eq!(accepted(&xml).protocol, file.protocol);
        let counts_one_segment = xml.contains(r#"minBytes="16" maxBytes="1024""#);
        assert_eq!(counts_one_segment, collective == Collective::Gather);
    }
}

#[test]
fn an_export_pins_a_protocol_only_if_the_schedule_does() {
    use Protocol::{Bulk, Packets, Port};
    for (protocol, channel, back, lost) in [
        (None, None, None, ""),
        (Some(Bulk), None, Some(Bulk), ""),
        (None, Some(Channel::Packets), Some(Packets), ""),
        (None, Some(Channel::Port), None, "channels"),
        (Some(Port), None, Some(Bulk), "protocol"),
    ] {
        let mut file = file_of(Algorithm::OnePhase, Collective::AllGather, 2);
        file.schedule = channel.into_iter().fold(file.schedule, Schedule::over);
        file.protocol = protocol;
        assert_eq!(accepted(&assert_survives_xml(&file)).protocol, back);
        let said = losses(&file, Format::Msccl).concat();
        assert_eq!(said.rsplit(' ').next(), Some(lost), "{said}");
    }
}

#[test]
fn an_export_says_what_it_loses() {
    let apart =
        Algorithm::Hierarchical.schedule(Collective::AllReduce, &Hosts::new([0, 0, 1, 1]), 0);
    let mut in_lanes = file_of(Algorithm::OnePhase, Collective::AllGather, 2);
    in_lanes.schedule.shares[0].steps.iter_mut().for_each(|step| step.lane = 1);
    for (file, loss) in [
        (ScheduleFile::new("a", apart.unwrap()).unwrap(), "stages, islands' calls"),
        (in_lanes, "this schedule's lanes"),
        (file_of(Algorithm::Ring, Collective::AllReduce, 3), "rounds each partial result"),
        (file_of(Algorithm::OnePhase, Collective::AllReduce, 3), "rounds each partial result"),
    ] {
        let said = losses(&file, Format::Msccl).concat();
        assert!(said.contains(loss) && losses(&file, Format::Json).is_empty(), "{said}");
    }
}

#[test]
fn no_file_passes_for_a_built_in_algorithm() {
    let file = file_of(Algorithm::Ring, Collective::AllReduce, 2);
    let named = |format| edited(&write(&file, format).unwrap(), r#""a""#, r#""ring""#);
    assert_refused(&named(Format::Json), "line 4: `ring` names a built-in algorithm");
    let foreign = accepted(&named(Format::Msccl));
    assert_eq!(foreign.name, "imported-ring");
    assert!(foreign.remarks[0].contains("kept for built-in algorithms"));
}

#[test]
fn a_ring_is_one_thread_block_of_fused_steps() {
    let xml = assert_survives_xml(&file_of(Algorithm::Ring, Collective::AllReduce, 4));
    let kinds = xml.split("type=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
    assert_eq!(kinds.collect::<Vec<_>>(), ["s", "rrs", "rrs", "rrcs", "rcs", "rcs", "r"].repeat(4));
    assert_eq!(xml.matches("<tb").count(), 4);
}

#[test]
fn an_export_does_not_rely_on_sends_that_never_block() {
    const PIECES: usize = 4;
    let eager_ring = Schedule::build(Collective::AllGather, &Hosts::single(3), 0, PIECES, |b| {
        let (next, previous) = (b.ahead(1), b.behind(1));
        for piece in 0..PIECES {
            b.step([input(piece)], [output(b.rank() * PIECES + piece), plain(next)]);
        }
        (0..PIECES).for_each(|it| {
            _ = b.step([plain(previous)], [output(previous * PIECES + it), plain(next)])
        });
        (0..PIECES).for_each(|it| _ = b.recv(previous, output(next * PIECES + it)));
    });
    let xml = assert_survives_xml(&ScheduleFile::new("eager", eager_ring.unwrap()).unwrap());
    assert!(!xml.contains("rcs"));
}

#[test]
fn many_peers_are_spread_over_channels() {
    let xml = write(&file_of(Algorithm::OnePhase, Collective::Scatter, 40), Format::Msccl).unwrap();
    let root = xml.split("</gpu>").next().unwrap();
    let senders = |chan| {
        let on_channel = root.lines().filter(|line| line.contains(&format!(r#"chan="{chan}""#)));
        on_channel.filter(|line| !line.contains(r#"send="-1""#)).count()
    };
    assert_eq!([senders(0), senders(1)], [32, 7]);
    assert_eq!(judge_xml(&xml, 0, Some(2)), Ok(()));
}

#[test]
fn what_msccl_cannot_run_is_refused_with_the_reason() {
    let plain = file_of(Algorithm::OnePhase, Collective::AllToAll, 2).schedule;
    let coded = plain.coded(|_, _| Some(Coding { codec: 1, wide: false }));
    let coded = ScheduleFile::new("a", coded).unwrap();
    assert_survives_json(&coded);
    for (file, why) in [
        (coded, "it has no codecs"),
        (file_of(Algorithm::OnePhase, Collective::SendRecv, 2), "result of send-recv"),
        (file_of(Algorithm::Ring, Collective::AllReduce, 129), "257 steps in one thread block"),
        (
            file_of(Algorithm::OnePhase, Collective::Scatter, 217),
            "217 thread blocks, and its limit is 216",
        ),
    ] {
        let message = write(&file, Format::Msccl).unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
}
