//! Allocation, registration and windows.

use std::ffi::{c_int, c_void};
use std::ptr::{null_mut, with_exposed_provenance_mut};

use crate::chore::Chore;
use crate::handle::Handle;
use crate::joining::{DEFAULT_DEVICE, gpu};
use crate::rank::Token;
use crate::status::{Failure, Outcome};
use crate::{abi, export};

/// All of NCCL's. None changes anything here: windows need not be symmetric, and order is strict.
const WINDOW_FLAGS: c_int = 0xF;

export! {
    fn ncclMemAlloc(start: *mut *mut c_void, bytes: usize) {
        allocate(start, bytes, DEFAULT_DEVICE)
    }

    #[twin(false)]
    fn unisonoMemAlloc(start: *mut *mut c_void, bytes: usize, device: c_int) {
        allocate(start, bytes, device)
    }

    fn ncclMemFree(start: *mut c_void) {
        if start.is_null() { Ok(()) } else { Ok(unisono_runtime::free(start.addr())?) }
    }

    fn ncclCommRegister(comm: Handle, start: *mut c_void, bytes: usize, handle: *mut Token) {
        abi::write("handle", handle, Token::NULL)?;
        let (mut rank, token) = (comm.hold()?, Token::new());
        rank.check_open()?;
        if bytes == 0 {
            return Ok(());
        }
        let registration = rank.comm.register(start.expose_provenance(), bytes)?;
        rank.registrations.insert(token, registration);
        abi::write("handle", handle, token)
    }

    fn ncclCommDeregister(comm: Handle, handle: Token) {
        if comm.hold()?.registrations.remove(&handle).is_none() && handle != Token::NULL {
            return Err(Failure::usage("`handle` is deregistered, or another communicator's"));
        }
        Ok(())
    }

    fn ncclCommWindowRegister(comm: Handle, start: *mut c_void, bytes: usize, window: *mut Token, flags: c_int) {
        abi::write("win", window, Token::NULL)?;
        comm.hold()?.check_open()?;
        if start.is_null() || bytes == 0 || flags & !WINDOW_FLAGS != 0 {
            return Err(Failure::argument(format_args!("{bytes} bytes at {start:p} with the flags {flags:#x} are no window")));
        }
        let (address, token) = (start.expose_provenance(), Token::new());
        let register = move || {
            let mut rank = comm.await_turn()?;
            let window = rank.comm.register_window(address, bytes)?;
            rank.windows.insert(token, window.into());
            Ok(())
        };
        Chore::new(comm.profile()?, register).opening(token, window).submit()
    }

    fn ncclCommWindowDeregister(comm: Handle, window: Token) {
        let mut rank = comm.hold()?;
        if window != Token::NULL {
            rank.window(window)?;
            rank.windows.remove(&window);
        }
        Ok(())
    }

    fn ncclWinGetUserPtr(comm: Handle, window: Token, start: *mut *mut c_void) {
        abi::write("outUserPtr", start, with_exposed_provenance_mut(comm.hold()?.window(window)?.address()))
    }
}

/// # Safety
/// `start` is null, or can be written.
unsafe fn allocate(start: *mut *mut c_void, bytes: usize, device: c_int) -> Outcome {
    // SAFETY: the caller's pointer is valid.
    unsafe {
        abi::write("ptr", start, null_mut())?;
        if device == DEFAULT_DEVICE && crate::environment::names_other_vendor() {
            return Err(Failure::usage(
                "with UNISONO_ACCELERATOR, allocate through that vendor's runtime",
            ));
        }
        if bytes > 0 {
            start.write(with_exposed_provenance_mut(unisono_runtime::allocate(
                gpu(device)?.as_ref(),
                bytes,
            )?));
        }
    }
    Ok(())
}
