//! A plugin's `join`, and the all-gather that it calls back.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{ptr, slice, thread};

use unisono_types::{Collective, DataType, Error, ErrorKind, Operator, Result};

use super::member::{Member, on_device};
use super::{Plugin, abi};
use crate::{AllGather, Island, Seat};

pub(super) fn join(plugin: &Plugin, seat: Seat, all_gather: AllGather<'_>) -> Result<Member> {
    let device = seat.device.filter(|_| plugin.platform.is_some());
    if let Some(platform) = plugin.platform
        && device.as_ref().is_none_or(|device| device.platform() != platform)
    {
        let what = format_args!("needs a device of the {platform} runtime, and this rank has none");
        return Err(plugin.error(ErrorKind::Unsupported, what));
    }
    let mut meeting = Meeting { plugin, members: seat.members, all_gather, outcome: Ok(Ok(())) };
    let seat = abi::Seat {
        size: size_of::<abi::Seat>() as u32,
        member: seat.member as i32,
        members: seat.members as i32,
        device: device.as_ref().map_or(-1, |device| device.ordinal() as i32),
        context: (&raw mut meeting).cast(),
        all_gather: call_back,
    };
    let mut handle = ptr::null_mut();
    let joined = on_device(device.as_deref(), || {
        // SAFETY: the seat and its meeting outlive the call.
        plugin.call("join", |text| unsafe { (plugin.join)(&seat, &mut handle, text) })
    });
    let member = joined.and_then(|()| {
        if handle.is_null() {
            return Err(plugin.error(ErrorKind::Unsupported, "gave no island in `join`"));
        }
        // SAFETY: the plugin has just made it.
        Ok(unsafe { Member::new(plugin.clone(), handle, device) })
    });

    // The meeting's error comes first, since it can name the rank that is to blame.
    let met = meeting.outcome.unwrap_or_else(|panic| resume_unwind(panic));
    let member = match member {
        Ok(member) => member,
        Err(error) => return met.and(Err(error)),
    };
    let usable = met.and_then(|()| {
        let sends = member.offers(Collective::SendRecv, DataType::U8, Operator::Sum);
        let what = "offers no send and receive, which every plugin must";
        if sends { Ok(()) } else { Err(plugin.error(ErrorKind::Unsupported, what)) }
    });
    usable.inspect_err(|_| member.abort())?;
    Ok(member)
}

struct Meeting<'a, 'b> {
    plugin: &'a Plugin,
    members: usize,
    all_gather: AllGather<'b>,
    /// The first failure or panic.
    outcome: thread::Result<Result<()>>,
}

impl Meeting<'_, '_> {
    fn gather(&mut self, mine: &[u8]) -> Result<Vec<u8>> {
        let parts = (self.all_gather)(mine)?;
        if parts.len() != self.members || parts.iter().any(|part| part.len() != mine.len()) {
            return Err(self.uneven(&parts));
        }
        Ok(parts.concat())
    }

    fn uneven(&self, parts: &[Vec<u8>]) -> Error {
        let mut lengths: Vec<_> = parts.iter().map(Vec::len).collect();
        lengths.sort_unstable();
        lengths.dedup();
        let what = format_args!(
            "gathered different numbers of bytes from its members, {lengths:?}; give all the \
             same plugin"
        );
        self.plugin.error(ErrorKind::Mismatch, what)
    }
}

/// # Safety
/// `context` is a meeting, `mine` has `bytes` bytes, and `all` has as many for each member.
unsafe extern "C" fn call_back(
    context: *mut c_void,
    mine: *const u8,
    bytes: usize,
    all: *mut u8,
) -> abi::Status {
    // SAFETY: only `join`'s thread calls this, while `join` leaves the meeting alone.
    let meeting = unsafe { &mut *context.cast::<Meeting>() };
    if matches!(meeting.outcome, Ok(Ok(()))) {
        meeting.outcome = catch_unwind(AssertUnwindSafe(|| {
            // SAFETY: the caller vouches for both ranges, which are not used if they are empty.
            unsafe {
                let mine = if bytes == 0 { &[] } else { slice::from_raw_parts(mine, bytes) };
                let gathered = meeting.gather(mine)?;
                all.copy_from(gathered.as_ptr(), gathered.len());
            }
            Ok(())
        }));
    }
    if matches!(meeting.outcome, Ok(Ok(()))) { abi::OK } else { abi::FAILED }
}
