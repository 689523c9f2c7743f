//! Result codes, and the message behind the latest.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use unisono_observe::log;
use unisono_types::{Error, ErrorKind};

use crate::handle::Handle;
use crate::{group, lock, logging, queries, twin};

/// `ncclResult_t`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) enum Code {
    Success,
    UnhandledCudaError,
    SystemError,
    InternalError,
    InvalidArgument,
    InvalidUsage,
    RemoteError,
    InProgress,
    Timeout,
}

/// Why a function did not succeed, or has not yet.
#[derive(Clone, Debug)]
pub(crate) struct Failure(Arc<(Code, String)>);

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

static LATEST_OF_ALL: Mutex<Option<CString>> = Mutex::new(None);
// With no destructors, which would run before a program's own handlers for its exit.
thread_local! {
    static LATEST: ManuallyDrop<RefCell<Option<CString>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    /// What `ncclGetLastError` has last returned, which must stay valid.
    static SHOWN: ManuallyDrop<RefCell<Option<CString>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

impl Failure {
    #[cold]
    pub(crate) fn new(code: Code, message: impl Display) -> Self {
        Self(Arc::new((code, message.to_string())))
    }

    pub(crate) fn argument(message: impl Display) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Code::InvalidUsage, message)
    }

    pub(crate) fn in_progress() -> Self {
        Self::new(Code::InProgress, "")
    }

    pub(crate) fn code(&self) -> Code {
        self.0.0
    }

    /// Makes it the latest error. Clients poll, so one that repeats is logged once.
    pub(crate) fn record(&self, function: &str) {
        let message = format!("{function}: {}", self.0.1).replace('\0', " ");
        let text = CString::new(message.as_str()).ok();
        let before = LATEST.with(|latest| latest.replace(text.clone()));
        if before != text && logging::logs_errors() {
            log!(Failure, Warn, "{message}");
        }
        *lock(&LATEST_OF_ALL) = text;
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidArgument => Code::InvalidArgument,
            ErrorKind::Unsupported | ErrorKind::Mismatch => Code::InvalidUsage,
            ErrorKind::Timeout => Code::Timeout,
            ErrorKind::PeerLost | ErrorKind::Aborted | ErrorKind::Excluded => Code::RemoteError,
            ErrorKind::System => Code::SystemError,
            ErrorKind::Device => Code::UnhandledCudaError,
            _ => Code::InternalError,
        };
        Self::new(code, error)
    }
}

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn report(function: &str, body: impl FnOnce() -> Outcome) -> Code {
    match contain(body) {
        Ok(()) => Code::Success,
        Err(failure) => fail(function, failure),
    }
}

/// Turns a panic into a failure.
#[inline(always)]
pub(crate) fn contain<T>(body: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        let message = format!("Unisono has panicked ({}); please report that", text.unwrap_or("?"));
        Err(Failure::new(Code::InternalError, message))
    })
}

#[cold]
fn fail(function: &str, failure: Failure) -> Code {
    let note = || {
        failure.record(function);
        if !queries::NAMES.contains(&function) {
            group::spoil(&failure);
        }
        Ok(())
    };
    if failure.code() != Code::InProgress {
        let _ = contain(note);
    }
    failure.code()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(code: c_int) -> *const c_char {
    const TEXTS: [&CStr; 9] = [
        c"no error",
        c"unhandled cuda error (ncclGetLastError has the details)",
        c"unhandled system error (ncclGetLastError has the details)",
        c"internal error (please report it to Unisono's developers)",
        c"invalid argument (ncclGetLastError has the details)",
        c"invalid usage (ncclGetLastError has the details)",
        c"remote process exited or there was a network error",
        c"operation in progress",
        c"timeout",
    ];
    TEXTS.get(code as usize).unwrap_or(&c"unknown result code").as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetLastError(comm: Handle) -> *const c_char {
    let show = || {
        if let Some(failure) = comm.profile().ok().and_then(|it| it.untold_failure()) {
            failure.record("the communicator has failed");
        }
        let latest = LATEST.with(|it| it.borrow().clone()).or_else(|| lock(&LATEST_OF_ALL).clone());
        Ok(SHOWN.with(|shown| {
            let mut shown = shown.borrow_mut();
            if *shown != latest {
                *shown = latest;
            }
            shown.as_deref().unwrap_or_default().as_ptr()
        }))
    };
    contain(show).unwrap_or(c"".as_ptr())
}

twin!(ncclGetErrorString(code: c_int) -> *const c_char);
twin!(ncclGetLastError(comm: Handle) -> *const c_char);
