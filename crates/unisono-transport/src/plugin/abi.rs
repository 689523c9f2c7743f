//! NCCL's interface for network plugins, versions 6 to 12, behind one set of calls.
//!
//! The table of functions begins alike in all of them. Their parameters have changed:
//!
//! | From | Change |
//! |---|---|
//! | 7 | `connect` and `accept` can give a handle for GPU code |
//! | 8 | `regMr` takes a `size_t` |
//! | 9 | `isend` and `irecv` take `size_t`s |
//! | 10 | `init`, `isend` and `irecv` take a profiler's; `connect` takes a configuration |
//! | 11 | `init` takes the configuration and gives a context, which `listen` and `connect` take |

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::io;
use std::ops::RangeInclusive;
use std::ptr::null_mut;

use unisono_observe::log;

pub(super) const VERSIONS: RangeInclusive<u32> = 6..=12;
/// The bit for host memory, among the kinds of pointer.
const HOST: c_int = 1;
/// Tags tell apart the parts of a grouped receive, which we never make.
const TAG: c_int = 0;
const NULL: Object = null_mut();

pub(super) type Object = *mut c_void;
type Function = *const c_void;

/// What a listener gives its peer. Plugins keep a structure of their own in it.
#[repr(C, align(16))]
pub(super) struct Handle(pub(super) [u8; 128]);

#[repr(C)]
#[expect(non_snake_case, reason = "errors give these names, which a plugin's author knows")]
pub(super) struct Table {
    pub(super) name: *const c_char,
    init: Function,
    devices: Function,
    getProperties: Function,
    listen: Function,
    connect: Function,
    accept: Function,
    regMr: Function,
    _regMrDmaBuf: Function,
    deregMr: Function,
    isend: Function,
    irecv: Function,
    _iflush: Function,
    test: Function,
    closeSend: Function,
    closeRecv: Function,
    closeListen: Function,
}

/// With room for those of any version.
#[repr(C)]
struct Properties {
    name: *const c_char,
    _path_and_guid: [u64; 2],
    pointers: c_int,
    /// The speed comes first, after one flag from version 8 and two from version 9.
    rest: [c_int; 57],
}

pub(super) struct Abi {
    pub(super) table: &'static Table,
    pub(super) version: u32,
    /// For errors.
    pub(super) file: String,
    pub(super) context: Object,
}

/// Calls a function of the table as one that takes exactly the types of these arguments.
macro_rules! call {
    (@inferred $argument:expr) => { _ };
    ($abi:ident.$function:ident, $($argument:expr),*) => {{
        let function = std::mem::transmute::<
            Function,
            Option<unsafe extern "C" fn($(call!(@inferred $argument)),*) -> c_int>,
        >($abi.table.$function);
        $abi.check(stringify!($function), function.map(|function| function($($argument),*)))
    }};
}

/// Every call is unsafe: the table must be of its version, and objects must be live ones from it.
#[expect(unsafe_op_in_unsafe_fn, reason = "each is nothing but a foreign call")]
impl Abi {
    pub(super) unsafe fn init(&mut self) -> io::Result<()> {
        let (logger, profiler, mut context) =
            (write_log as Function, ignore_event as Function, NULL);
        match self.version {
            ..10 => call!(self.init, logger),
            10 => call!(self.init, logger, profiler),
            _ => call!(self.init, &mut context, 0u64, configuration(), logger, profiler),
        }?;
        self.context = context;
        Ok(())
    }

    pub(super) unsafe fn devices(&self) -> io::Result<c_int> {
        let mut count: c_int = 0;
        call!(self.devices, &mut count).map(|()| count)
    }

    /// Its name and Mbit/s, if it takes host memory.
    pub(super) unsafe fn describe(&self, device: c_int) -> io::Result<Option<(String, u64)>> {
        let mut it: Properties = std::mem::zeroed();
        call!(self.getProperties, device, &mut it)?;
        let speed = it.rest[self.version.clamp(7, 9) as usize - 7];
        Ok((it.pointers & HOST != 0).then(|| (text(it.name), speed.max(0) as u64)))
    }

    pub(super) unsafe fn listen(&self, device: c_int, handle: *mut Handle) -> io::Result<Object> {
        made(|made| match self.version {
            ..11 => call!(self.listen, device, handle, made),
            _ => call!(self.listen, self.context, device, handle, made),
        })
    }

    /// Null until it is done, as for all that follow. The handle must stay where it is until then.
    pub(super) unsafe fn connect(&self, device: c_int, handle: *mut Handle) -> io::Result<Object> {
        let mut gpu = NULL;
        made(|made| match self.version {
            ..7 => call!(self.connect, device, handle, made),
            7..10 => call!(self.connect, device, handle, made, &mut gpu),
            10 => call!(self.connect, device, configuration(), handle, made, &mut gpu),
            _ => call!(self.connect, self.context, device, handle, made, &mut gpu),
        })
    }

    pub(super) unsafe fn accept(&self, listener: Object) -> io::Result<Object> {
        let mut gpu = NULL;
        made(|made| match self.version {
            ..7 => call!(self.accept, listener, made),
            _ => call!(self.accept, listener, made, &mut gpu),
        })
    }

    pub(super) unsafe fn register(
        &self,
        comm: Object,
        data: *mut u8,
        len: usize,
    ) -> io::Result<Object> {
        made(|made| match self.version {
            ..8 => call!(self.regMr, comm, data, len as c_int, HOST, made),
            _ => call!(self.regMr, comm, data, len, HOST, made),
        })
    }

    pub(super) unsafe fn deregister(&self, comm: Object, region: Object) -> io::Result<()> {
        call!(self.deregMr, comm, region)
    }

    pub(super) unsafe fn send(
        &self,
        comm: Object,
        data: *mut u8,
        len: usize,
        region: Object,
    ) -> io::Result<Object> {
        made(|made| match self.version {
            ..9 => call!(self.isend, comm, data, len as c_int, TAG, region, made),
            9 => call!(self.isend, comm, data, len, TAG, region, made),
            _ => call!(self.isend, comm, data, len, TAG, region, NULL, made),
        })
    }

    pub(super) unsafe fn receive(
        &self,
        comm: Object,
        data: *mut u8,
        len: usize,
        region: Object,
    ) -> io::Result<Object> {
        // It takes lists, here of one buffer.
        let (data, tags, regions, profiles) = (&mut [data], &mut [TAG], &mut [region], &mut [NULL]);
        let (short, long) = (&mut [len as c_int], &mut [len]);
        made(|made| match self.version {
            ..9 => call!(self.irecv, comm, 1i32, data, short, tags, regions, made),
            9 => call!(self.irecv, comm, 1i32, data, long, tags, regions, made),
            _ => call!(self.irecv, comm, 1i32, data, long, tags, regions, profiles, made),
        })
    }

    /// The request's size once it is done, after which it is no longer live.
    pub(super) unsafe fn test(&self, request: Object) -> io::Result<Option<usize>> {
        let (mut is_done, mut sizes): (c_int, [c_int; 8]) = Default::default();
        call!(self.test, request, &mut is_done, &mut sizes)?;
        Ok((is_done != 0).then_some(sizes[0].max(0) as usize))
    }

    pub(super) unsafe fn close(&self, comm: Object, sends: bool) -> io::Result<()> {
        if sends { call!(self.closeSend, comm) } else { call!(self.closeRecv, comm) }
    }

    pub(super) unsafe fn close_listener(&self, listener: Object) -> io::Result<()> {
        call!(self.closeListen, listener)
    }

    fn check(&self, function: &str, code: Option<c_int>) -> io::Result<()> {
        const NAMES: [&str; 6] = [
            "ncclUnhandledCudaError",
            "ncclSystemError",
            "ncclInternalError",
            "ncclInvalidArgument",
            "ncclInvalidUsage",
            "ncclRemoteError",
        ];
        let what = match code {
            Some(0) => return Ok(()),
            Some(code @ 1..=6) => format!("returned {code} ({})", NAMES[code as usize - 1]),
            Some(code) => format!("returned {code}"),
            None => "is missing".into(),
        };
        Err(io::Error::other(format!("`{function}` of the network plugin {} {what}", self.file)))
    }
}

/// For functions that give an object through their last parameters.
fn made(call: impl FnOnce(*mut Object) -> io::Result<()>) -> io::Result<Object> {
    let mut object = NULL;
    call(&mut object).map(|()| object)
}

/// Its one field is a traffic class, left undefined. A plugin may keep the pointer.
fn configuration() -> *mut c_int {
    static UNDEFINED: std::sync::atomic::AtomicI32 = std::sync::atomic::AtomicI32::new(-1);
    UNDEFINED.as_ptr()
}

/// # Safety
/// It must be a C string, or null.
pub(super) unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's contract.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) });
    string.unwrap_or_default().to_string_lossy().into()
}

/// Rust cannot define a variadic function, so the format is shown without its arguments. On our
/// platforms the caller passes these the same way, and clears up the rest.
unsafe extern "C" fn write_log(
    level: c_int,
    _subsystem: c_ulong,
    file: *const c_char,
    line: c_int,
    format: *const c_char,
) {
    const WARN: c_int = 2;
    // SAFETY: those are the plugin's literals.
    let message = || unsafe { format!("{}:{line}: {}", text(file), text(format)) };
    match level {
        WARN => log!(Net, Warn, "the network plugin, at {}", message()),
        _ => log!(Net, Debug, "the network plugin, at {}", message()),
    }
}

extern "C" fn ignore_event(_: *mut Object, _: c_int, _: Object, _: i64, _: Object) -> c_int {
    0
}
