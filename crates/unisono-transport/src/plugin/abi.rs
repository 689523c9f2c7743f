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

pub(super) type Object = *mut c_void;
type Function = *const c_void;

/// What a listener gives its peer. Plugins keep a structure of their own in it.
#[repr(C, align(16))]
pub(super) struct Handle(pub(super) [u8; 128]);

#[repr(C)]
pub(super) struct Table {
    pub(super) name: *const c_char,
    init: Function,
    devices: Function,
    properties: Function,
    listen: Function,
    connect: Function,
    accept: Function,
    register: Function,
    _register_dma_buf: Function,
    deregister: Function,
    send: Function,
    receive: Function,
    _flush: Function,
    test: Function,
    pub(super) close_send: Function,
    pub(super) close_receive: Function,
    pub(super) close_listen: Function,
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

/// Calls a function of the table as one that takes exactly these arguments.
macro_rules! call {
    ($abi:expr, $name:literal, $function:expr, $($argument:expr => $type:ty),*) => {
        $abi.check($name, match $function {
            function if function.is_null() => None,
            function => Some(std::mem::transmute::<Function, unsafe extern "C" fn($($type),*) -> c_int>(function)($($argument),*)),
        })
    };
}

/// Every call is unsafe: the table must be of its version, and objects must be live ones from it.
#[expect(unsafe_op_in_unsafe_fn, reason = "each is nothing but a foreign call")]
#[rustfmt::skip]
impl Abi {
    pub(super) unsafe fn init(&mut self) -> io::Result<()> {
        let (init, logger, mut context) = (self.table.init, write_log as Function, null_mut());
        let profiler = ignore_event as Function;
        match self.version {
            ..10 => call!(self, "init", init, logger => Function),
            10 => call!(self, "init", init, logger => Function, profiler => Function),
            _ => call!(self, "init", init, &mut context => *mut Object, 0 => u64, configuration() => *mut c_int, logger => Function, profiler => Function),
        }?;
        self.context = context;
        Ok(())
    }

    pub(super) unsafe fn devices(&self) -> io::Result<c_int> {
        let mut count = 0;
        call!(self, "devices", self.table.devices, &mut count => *mut c_int).map(|()| count)
    }

    /// Its name and Mbit/s, if it takes host memory.
    pub(super) unsafe fn describe(&self, device: c_int) -> io::Result<Option<(String, u64)>> {
        let mut it: Properties = std::mem::zeroed();
        call!(self, "getProperties", self.table.properties, device => c_int, &mut it => *mut Properties)?;
        let speed = it.rest[self.version.clamp(7, 9) as usize - 7];
        Ok((it.pointers & HOST != 0).then(|| (text(it.name), speed.max(0) as u64)))
    }

    pub(super) unsafe fn listen(&self, device: c_int, handle: &mut Handle) -> io::Result<Object> {
        let (listen, mut made) = (self.table.listen, null_mut());
        match self.version {
            ..11 => call!(self, "listen", listen, device => c_int, handle => *mut Handle, &mut made => *mut Object),
            _ => call!(self, "listen", listen, self.context => Object, device => c_int, handle => *mut Handle, &mut made => *mut Object),
        }.map(|()| made)
    }

    /// Null until it is done, as for all that follow. The handle must stay where it is until then.
    pub(super) unsafe fn connect(&self, device: c_int, handle: &mut Handle) -> io::Result<Object> {
        let (connect, mut made, gpu) = (self.table.connect, null_mut(), &mut null_mut());
        match self.version {
            ..7 => call!(self, "connect", connect, device => c_int, handle => *mut Handle, &mut made => *mut Object),
            7..10 => call!(self, "connect", connect, device => c_int, handle => *mut Handle, &mut made => *mut Object, gpu => *mut Object),
            10 => call!(self, "connect", connect, device => c_int, configuration() => *mut c_int, handle => *mut Handle, &mut made => *mut Object, gpu => *mut Object),
            _ => call!(self, "connect", connect, self.context => Object, device => c_int, handle => *mut Handle, &mut made => *mut Object, gpu => *mut Object),
        }.map(|()| made)
    }

    pub(super) unsafe fn accept(&self, listener: Object) -> io::Result<Object> {
        let (accept, mut made) = (self.table.accept, null_mut());
        match self.version {
            ..7 => call!(self, "accept", accept, listener => Object, &mut made => *mut Object),
            _ => call!(self, "accept", accept, listener => Object, &mut made => *mut Object, &mut null_mut() => *mut Object),
        }.map(|()| made)
    }

    pub(super) unsafe fn register(&self, comm: Object, data: *mut u8, len: usize) -> io::Result<Object> {
        let (register, mut made) = (self.table.register, null_mut());
        match self.version {
            ..8 => call!(self, "regMr", register, comm => Object, data => *mut u8, len as c_int => c_int, HOST => c_int, &mut made => *mut Object),
            _ => call!(self, "regMr", register, comm => Object, data => *mut u8, len => usize, HOST => c_int, &mut made => *mut Object),
        }.map(|()| made)
    }

    pub(super) unsafe fn deregister(&self, comm: Object, region: Object) -> io::Result<()> {
        call!(self, "deregMr", self.table.deregister, comm => Object, region => Object)
    }

    pub(super) unsafe fn send(&self, comm: Object, data: *mut u8, len: usize, region: Object) -> io::Result<Object> {
        let (send, mut made) = (self.table.send, null_mut());
        match self.version {
            ..9 => call!(self, "isend", send, comm => Object, data => *mut u8, len as c_int => c_int, 0 => c_int, region => Object, &mut made => *mut Object),
            9 => call!(self, "isend", send, comm => Object, data => *mut u8, len => usize, 0 => c_int, region => Object, &mut made => *mut Object),
            _ => call!(self, "isend", send, comm => Object, data => *mut u8, len => usize, 0 => c_int, region => Object, null_mut() => Object, &mut made => *mut Object),
        }.map(|()| made)
    }

    pub(super) unsafe fn receive(&self, comm: Object, mut data: *mut u8, mut len: usize, mut region: Object) -> io::Result<Object> {
        let (receive, mut made, tag) = (self.table.receive, null_mut(), &mut 0);
        match self.version {
            ..9 => call!(self, "irecv", receive, comm => Object, 1 => c_int, &mut data => *mut *mut u8, &mut (len as c_int) => *mut c_int, tag => *mut c_int, &mut region => *mut Object, &mut made => *mut Object),
            9 => call!(self, "irecv", receive, comm => Object, 1 => c_int, &mut data => *mut *mut u8, &mut len => *mut usize, tag => *mut c_int, &mut region => *mut Object, &mut made => *mut Object),
            _ => call!(self, "irecv", receive, comm => Object, 1 => c_int, &mut data => *mut *mut u8, &mut len => *mut usize, tag => *mut c_int, &mut region => *mut Object, &mut null_mut() => *mut Object, &mut made => *mut Object),
        }.map(|()| made)
    }

    /// The request's size once it is done, after which it is no longer live.
    pub(super) unsafe fn test(&self, request: Object) -> io::Result<Option<usize>> {
        let (mut is_done, mut sizes) = (0, [0; 8]);
        call!(self, "test", self.table.test, request => Object, &mut is_done => *mut c_int, sizes.as_mut_ptr() => *mut c_int)?;
        Ok((is_done != 0).then_some(sizes[0].max(0) as usize))
    }

    pub(super) unsafe fn close(&self, close: Function, comm: Object) -> io::Result<()> {
        call!(self, "close", close, comm => Object)
    }
}

impl Abi {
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
