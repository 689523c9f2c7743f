//! Calls that are issued together, on one communicator or on several.

use unisono::{ErrorKind, Op};

use crate::harness::{Held, Member, Setup, expect_error};
use crate::oracle::{pattern, pattern_sum};

const LENGTHS: [usize; 3] = [2, 0, 300_007];

pub(crate) fn groups_complete(setup: Setup) {
    setup.run(3, |member| {
        member.complete(member.comm.group(|_| {}));
        for len in [2, (64 << 20) / 4] {
            ring_exchange(&member, len);
        }
        several_messages_to_every_rank(&member);
        for len in LENGTHS {
            mixed_with_collectives(&member, len);
            against_ungrouped_peers(&member, len);
        }
    });
}

/// Every rank sends first, which outside a group could block them all.
fn ring_exchange(member: &Member, len: usize) {
    let (next, previous) = member.neighbours();
    let (outgoing, mut incoming) = (member.hold(&pattern(member.rank, len)), member.zeros(len));
    member.complete(member.comm.group(|g| {
        g.send(&*outgoing, next);
        g.recv(&mut *incoming, previous);
    }));
    member.expect("ring exchange", &incoming.to_vec(), &pattern(previous, len));
}

/// Messages of one pair keep their order, also from a rank to itself.
fn several_messages_to_every_rank(member: &Member) {
    let lengths = [5, 70_001, 0, 5];
    let messages = || (0..member.ranks).flat_map(|peer| (0..4).map(move |index| (peer, index)));
    let data = |from: usize, to: usize, index: usize| {
        pattern(100 * from + 10 * to + index, lengths[index])
    };
    let outgoing: Vec<_> =
        messages().map(|(to, index)| member.hold(&data(member.rank, to, index))).collect();
    let mut incoming: Vec<_> = messages().map(|(_, index)| member.zeros(lengths[index])).collect();
    member.complete(member.comm.group(|g| {
        messages().zip(&mut incoming).for_each(|((from, _), buffer)| g.recv(&mut **buffer, from));
        messages().zip(&outgoing).for_each(|((to, _), buffer)| g.send(&**buffer, to));
    }));
    for ((from, index), buffer) in messages().zip(&incoming) {
        let what = format!("message {index} from rank {from}");
        member.expect(&what, &buffer.to_vec(), &data(from, member.rank, index));
    }
}

fn mixed_with_collectives(member: &Member, len: usize) {
    let (own, (next, previous)) = (pattern(member.rank, len), member.neighbours());
    let [outgoing, mut incoming, mut sum, mut copy] = [(); 4].map(|()| member.hold(&own));
    member.complete(member.comm.group(|g| {
        g.recv(&mut *incoming, previous);
        g.all_reduce(&mut *sum, Op::Sum);
        match &member.stream {
            Some(stream) => g.barrier_on(stream),
            None => g.barrier(),
        }
        g.broadcast(&mut *copy, 1);
        g.send(&*outgoing, next);
    }));
    member.expect("grouped recv", &incoming.to_vec(), &pattern(previous, len));
    member.expect("grouped all-reduce", &sum.to_vec(), &pattern_sum(0..member.ranks, len));
    member.expect("grouped broadcast", &copy.to_vec(), &pattern(1, len));
}

/// Only rank 0 uses groups. It receives first, though rank 1 answers only after its own receive.
fn against_ungrouped_peers(member: &Member, len: usize) {
    let (comm, own) = (&member.comm, pattern(member.rank, len));
    let [outgoing, mut incoming, mut sum, mut copy] = [(); 4].map(|()| member.hold(&own));
    let (next, previous) = member.neighbours();
    if member.rank == 0 {
        let exchange = comm.group(|g| {
            g.recv(&mut *incoming, previous);
            g.send(&*outgoing, next);
        });
        exchange.unwrap();
        member.complete(comm.group(|g| {
            g.all_reduce(&mut *sum, Op::Sum);
            g.broadcast(&mut *copy, 2);
        }));
    } else {
        comm.recv(&mut *incoming, previous).unwrap();
        comm.send(&*outgoing, next).unwrap();
        comm.all_reduce(&mut *sum, Op::Sum).unwrap();
        member.complete(comm.broadcast(&mut *copy, 2));
    }
    member.expect("recv", &incoming.to_vec(), &pattern(previous, len));
    member.expect("all-reduce", &sum.to_vec(), &pattern_sum(0..member.ranks, len));
    member.expect("broadcast", &copy.to_vec(), &pattern(2, len));
}

pub(crate) fn one_thread_drives_all_ranks(setup: Setup) {
    let ranks = 4;
    let members = setup.members(ranks);
    for len in LENGTHS {
        let hold = |member: &Member| [(); 3].map(|()| member.hold(&pattern(member.rank, len)));
        let mut buffers: Vec<[Held<u32>; 3]> = members.iter().map(hold).collect();

        // Had the valid calls been issued, the ranks would be out of step below.
        let one_wrong_root = unisono::group(|g| {
            for (member, [sum, ..]) in members.iter().zip(&mut buffers) {
                let root = if member.rank + 1 == ranks { 4 } else { 0 };
                g.on(&member.comm).broadcast(&mut **sum, root);
            }
        });
        expect_error(one_wrong_root, ErrorKind::InvalidArgument, &["`root` is 4"]);

        let issued = unisono::group(|g| {
            for (member, [sum, outgoing, incoming]) in members.iter().zip(&mut buffers) {
                let (next, previous) = member.neighbours();
                g.on(&member.comm).all_reduce(&mut **sum, Op::Sum);
                g.on(&member.comm).send(&**outgoing, next);
                g.on(&member.comm).recv(&mut **incoming, previous);
            }
        });
        issued.unwrap();
        for (member, [sum, _, incoming]) in members.iter().zip(&buffers) {
            member.expect("all-reduce", &sum.to_vec(), &pattern_sum(0..ranks, len));
            member.expect("recv", &incoming.to_vec(), &pattern(member.neighbours().1, len));
        }
    }
}
