use std::collections::BTreeSet;

use unisono_device::{IslandCall, Library, Platform};
use unisono_stand_ins::{StandIn, libraries};
use unisono_types::{Collective, DataType, Operator};

use crate::devices::collectives::{call, every_call};
use crate::devices::{Member, each, eventually};
use crate::{island, unused};

#[test]
fn every_library_conforms() {
    for (library, _) in libraries() {
        for members in [1, 3] {
            let outcomes =
                each(&island(library, &unused(library, members)), |_, one| one.conform());
            assert!(outcomes.iter().all(Result::is_ok), "{library}: {outcomes:?}");
        }
    }
}

/// The collectives, types and operators that it lacks, as `docs/vendors.md` has them.
fn lacks(member: &Member) -> String {
    let offered: Vec<_> = every_call().filter(|call| member.offers(call)).collect();
    let reductions = || offered.iter().filter(|call| call.collective.reduces());
    let collectives = offered.iter().map(|call| call.collective.name());
    let used: BTreeSet<_> = collectives
        .chain(reductions().flat_map(|call| [call.data_type.name(), call.operator.name()]))
        .collect();
    let (never, operators) = (&Operator::ALL[5..], &Operator::ALL[..5]);
    assert!(never.iter().all(|operator| !used.contains(operator.name())));
    let names = Collective::ALL.iter().map(|collective| collective.name());
    let names = names.chain(DataType::ALL.iter().map(|data_type| data_type.name()));
    let names = names.chain(operators.iter().map(|operator| operator.name()));
    names.filter(|name| !used.contains(name)).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_library_offers_what_it_has() {
    for (library, _) in libraries() {
        let expected = match library {
            Library::Nccl => "",
            Library::Rccl | Library::Mccl => "f8e4m3 f8e5m2",
            Library::Ixccl => "gather scatter all-to-all f64 bf16 f8e4m3 f8e5m2",
            Library::Duccl | Library::Musaccl => "gather scatter all-to-all bf16 f8e4m3 f8e5m2",
            Library::Cncl => "gather scatter u32 u64 f64 f8e4m3 f8e5m2 avg",
            Library::Hccl => "gather reduce u8 u32 u64 f64 f8e4m3 f8e5m2 avg",
            Library::Xccl => "gather scatter reduce i8 u32 u64 f8e4m3 f8e5m2 avg",
            other => panic!("nothing is expected of {other}"),
        };
        assert_eq!(lacks(&island(library, &unused(library, 1))[0]), expected, "{library}");
    }
}

#[test]
fn all_members_do_without_what_one_lacks() {
    for (library, fault, expected) in [
        (Library::Nccl, "version=22304", "f8e4m3 f8e5m2"),
        (Library::Nccl, "version=2804", "bf16 f8e4m3 f8e5m2 avg"),
        (Library::Rccl, "version=20909", "bf16 f8e4m3 f8e5m2 avg"),
        (Library::Cncl, "old-chip=1", "gather scatter u32 u64 f64 bf16 f8e4m3 f8e5m2 avg"),
        (Library::Hccl, "old-chip=1", "gather reduce u8 u32 u64 f64 bf16 f8e4m3 f8e5m2 avg"),
    ] {
        let devices = unused(library, 2);
        devices[1].inject(fault);
        for member in island(library, &devices) {
            assert_eq!(lacks(&member), expected, "{library} with {fault}");
        }
    }
    let devices = [0, 1023].map(|ordinal| StandIn::open(Platform::Cuda, ordinal).unwrap());
    assert_eq!(lacks(&island(Library::Nccl, &devices)[0]), "f8e4m3 f8e5m2");
}

#[test]
fn a_graph_replays_a_collective() {
    for (library, _) in libraries() {
        let devices = unused(library, 2);
        let members = island(library, &devices);
        let captured = each(&members, |number, member| {
            let memory = member.bench.upload(&1_i32.to_le_bytes()).unwrap();
            let (input, output, data_type) = (memory.address, memory.address, DataType::I32);
            let sum = IslandCall { input, output, data_type, ..call(Collective::AllReduce, 0, 1) };
            (
                devices[number].capture(member.bench.stream, || member.perform(&[sum])).unwrap(),
                memory,
            )
        });
        each(&captured, |number, (graph, memory)| {
            let (device, stream) = (&devices[number], members[number].bench.stream);
            (0..4).for_each(|_| device.replay(stream, *graph));
            assert_eq!(device.download(stream, memory.address, 4), 16_i32.to_le_bytes());
        });
    }
}

#[test]
fn dropping_destroys_unless_it_was_aborted() {
    for (library, destroy, abort) in [
        (Library::Rccl, "ncclCommDestroy", "ncclCommAbort"),
        (Library::Cncl, "cnclFreeComm", "cnclAbortComm"),
        (Library::Xccl, "bkcl_destroy_context", "bkcl_comm_abort"),
    ] {
        let devices = unused(library, 2);
        let members = island(library, &devices);
        members[1].island.abort();
        drop(members);
        let calls = |member: usize| [destroy, abort].map(|name| devices[member].calls(name));
        eventually(|| calls(0) != [0, 0] && calls(1) != [0, 0]);
        assert_eq!([calls(0), calls(1)], [[1, 0], [0, 1]]);
    }
}
