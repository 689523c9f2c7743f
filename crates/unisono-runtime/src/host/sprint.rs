//! The path of a small call that meets no delay: one round of packets, with its state in registers.
//! At the first thing out of the ordinary it hands the call to the cursor.

use std::mem::MaybeUninit;
use std::ptr::with_exposed_provenance_mut;

use unisono_compute::{Source, Target};
use unisono_transport::Doorbell;
use unisono_types::Fingerprint;

use super::binding::{Action, At, Binding, BoundMove, base};
use super::planner::{Arguments, Plan};
use super::track::{Track, fetch_ahead};
use crate::Route;
use crate::membership::Membership;

/// The most sources, and the most targets, of a fold.
const OPERANDS: usize = 16;

pub(super) fn suits(binding: &Binding) -> bool {
    let is_simple = |action: &Action| match action {
        Action::SendPackets(_) | Action::ReceivePackets(_) | Action::FetchAhead(_) => true,
        Action::Move(movement) => movement.sources.len().max(movement.targets.len()) <= OPERANDS,
        _ => false,
    };
    !binding.stages
        && binding.end <= binding.tile
        && binding.ops.iter().all(|op| is_simple(&op.action))
}

/// Runs `call`, which has begun on `track`. If it stops, it says where the cursor is to go on.
///
/// # Safety
/// The plan must suit, and the call's buffers must be valid.
#[inline(always)]
pub(super) unsafe fn run(
    membership: &Membership,
    track: &mut Track,
    plan: &Plan,
    arguments: &Arguments,
    call: Fingerprint,
    polls: u32,
) -> Result<(), usize> {
    let binding = &plan.binding;
    let bases = [arguments.addresses[0], arguments.addresses[1], 0, track.bases[base::LANDING].0];
    let address =
        |at: At| with_exposed_provenance_mut::<u8>(bases[at.base].wrapping_add(at.offset));
    let links = &mut track.links[..];
    if !binding.receivers.iter().all(|&(link, lines)| links[link].sender.has_room(lines)) {
        return Err(0);
    }
    for (index, op) in binding.ops.iter().enumerate() {
        // SAFETY: the binding keeps each chunk inside its buffer, and there is room to send.
        unsafe {
            match &op.action {
                Action::SendPackets(to) => {
                    links[to.link].post(to, call, address(to.at), op.len * to.width);
                    // Among many that all send, this would only compete with their messages.
                    if binding.receivers.len() == 1 || binding.senders.is_empty() {
                        links[to.link].sender.claim_ahead(op.len * to.width);
                    }
                }
                Action::ReceivePackets(from) => {
                    let received = links[from.link].receive(
                        from,
                        call,
                        address(from.at),
                        op.len * from.width,
                        polls,
                    );
                    if received != Ok(true) {
                        return Err(index + 1);
                    }
                }
                Action::FetchAhead(messages) => fetch_ahead(links, messages),
                Action::Move(movement) => {
                    perform(plan, movement, op.len, arguments.scalar, address)
                }
                _ => return Err(index + 1),
            }
        }
    }
    let mut must_ring = !binding.receivers.is_empty();
    for &link in &binding.senders {
        must_ring |= links[link].receiver.release_lazily();
    }
    if must_ring {
        let stations = membership.board().stations;
        Doorbell::ring_all(
            binding.peers.iter().map(|&link| stations[links[link].seat].doorbell(track.plane)),
        );
    }
    if arguments.route == Route::Collective {
        membership.station().log(track.plane).finish(call);
    }
    Ok(())
}

/// # Safety
/// The plan must suit, and `address` must give room for `len` elements of each operand.
#[inline(always)]
unsafe fn perform(
    plan: &Plan,
    movement: &BoundMove,
    len: usize,
    scalar: u64,
    address: impl Fn(At) -> *mut u8,
) {
    if movement.is_copy {
        let from = &movement.sources[0];
        let bytes = len * plan.binding.widths[usize::from(from.wide)];
        for to in &movement.targets {
            // SAFETY: both hold the chunk, and lowering drops copies onto the source.
            unsafe { address(to.at).copy_from_nonoverlapping(address(from.at), bytes) };
        }
        return;
    }
    let mut sources = [MaybeUninit::<Source>::uninit(); OPERANDS];
    let mut targets = [MaybeUninit::<Target>::uninit(); OPERANDS];
    for (place, from) in sources.iter_mut().zip(&movement.sources) {
        place.write(Source { address: address(from.at), wide: from.wide, scaled: from.scaled });
    }
    for (place, to) in targets.iter_mut().zip(&movement.targets) {
        place.write(Target { address: address(to.at), wide: to.wide, streaming: false });
    }
    // SAFETY: `suits` has bounded the numbers, so that many were written. Each holds the chunk.
    unsafe {
        let sources = std::slice::from_raw_parts(sources.as_ptr().cast(), movement.sources.len());
        let targets = std::slice::from_raw_parts(targets.as_ptr().cast(), movement.targets.len());
        plan.reducer.fold(sources, targets, len, scalar, movement.completes);
    }
}
