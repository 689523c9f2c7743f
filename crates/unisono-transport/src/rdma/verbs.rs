//! The part of libibverbs that we use, loaded at run time. A test compares the layouts and
//! constants with the header. Structures that the library allocates are cut off after what we read.

#![expect(non_snake_case, reason = "fields are named after their paths in C")]

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

pub(super) type Opaque = *mut c_void;

/// Declares C structures, and lists them for the test.
macro_rules! structures {
    ($($name:ident = $c_name:literal $(, $whole:ident)? { $($field:ident: $type:ty),* $(,)? })*) => {
        $(#[repr(C)]
        #[derive(Clone, Copy)]
        pub(super) struct $name { $(pub(super) $field: $type),* })*

        #[cfg(all(test, not(unisono_loom)))]
        pub(super) fn layouts() -> Vec<(String, usize)> {
            let mut facts = Vec::new();
            $(
                $(facts.push((format!("{}(struct {})", stringify!($whole), $c_name), size_of::<$name>()));)?
                $(if !stringify!($field).starts_with('_') {
                    let field = stringify!($field).replace("__", ".");
                    facts.push((format!("offsetof(struct {}, {field})", $c_name), std::mem::offset_of!($name, $field)));
                    facts.push((format!("sizeof(((struct {} *)0)->{field})", $c_name), size_of::<$type>()));
                })*
            )*
            facts
        }
    };
}

type Post<Request> = unsafe extern "C" fn(*mut Qp, *mut Request, *mut *mut Request) -> c_int;

// Two underscores stand for a dot, and a leading one for fields that we leave alone.
structures! {
    Context = "ibv_context" {
        _before: [usize; 12],
        ops__poll_cq: unsafe extern "C" fn(Opaque, c_int, *mut Completion) -> c_int,
        ops__req_notify_cq: unsafe extern "C" fn(Opaque, c_int) -> c_int,
        _between: [usize; 12],
        ops__post_send: Post<SendRequest>,
        ops__post_recv: Post<ReceiveRequest>,
    }
    Channel = "ibv_comp_channel" { _context: Opaque, fd: c_int }
    Qp = "ibv_qp" { _before: [usize; 6], _handle: u32, qp_num: u32 }
    Mr = "ibv_mr" { _before: [usize; 4], _handle: u32, lkey: u32, rkey: u32 }
    PortAttributes = "ibv_port_attr" {
        state: c_uint, _max_mtu: c_uint, active_mtu: c_uint, gid_tbl_len: c_int, _counters: [u16; 9],
        lid: u16, _between: [u8; 10], link_layer: u8, flags: u8, _after: [u8; 80],
    }
    Completion = "ibv_wc", sizeof {
        wr_id: u64, status: c_uint, _opcode: c_uint, vendor_err: u32, _byte_len: u32, imm_data: u32,
        _after: [u32; 5],
    }
    Segment = "ibv_sge", sizeof { addr: u64, length: u32, lkey: u32 }
    SendRequest = "ibv_send_wr", sizeof {
        wr_id: u64, _next: Opaque, sg_list: *mut Segment, num_sge: c_int, opcode: c_uint,
        send_flags: c_uint, imm_data: u32, wr__rdma__remote_addr: u64, wr__rdma__rkey: u32,
        _after: [u64; 9],
    }
    ReceiveRequest = "ibv_recv_wr", sizeof { wr_id: u64, _list: [usize; 2], _segments: c_int }
    QpRequest = "ibv_qp_init_attr", sizeof {
        _context: Opaque, send_cq: Opaque, recv_cq: Opaque, _srq: Opaque, cap__max_send_wr: u32,
        cap__max_recv_wr: u32, cap__max_send_sge: u32, cap__max_recv_sge: u32,
        cap__max_inline_data: u32, qp_type: c_uint, sq_sig_all: c_int,
    }
    QpAttributes = "ibv_qp_attr", sizeof {
        qp_state: c_uint, _current: c_uint, path_mtu: c_uint, _migration_and_key: [u32; 2], rq_psn: u32,
        sq_psn: u32, dest_qp_num: u32, qp_access_flags: c_uint, _cap: [u32; 5],
        ah_attr__grh__dgid: [u64; 2], _flow_label: u32, ah_attr__grh__sgid_index: u8,
        ah_attr__grh__hop_limit: u8, ah_attr__grh__traffic_class: u8, _padding: u8, ah_attr__dlid: u16,
        _path: [u8; 3], ah_attr__is_global: u8, ah_attr__port_num: u8, _alternative: [u64; 4],
        _partition: [u8; 6], max_rd_atomic: u8, max_dest_rd_atomic: u8, min_rnr_timer: u8, port_num: u8,
        timeout: u8, retry_cnt: u8, rnr_retry: u8, _after: [u32; 2],
    }
}

/// A structure above that has no function pointers, full of zeros.
macro_rules! blank {
    ($type:ty) => {
        // SAFETY: it holds only integers and raw pointers.
        unsafe { std::mem::zeroed::<$type>() }
    };
}
pub(super) use blank;

macro_rules! constants {
    ($($name:ident = $value:expr),* $(,)?) => {
        $(pub(super) const $name: c_uint = $value;)*

        #[cfg(all(test, not(unisono_loom)))]
        pub(super) const CONSTANTS: &[(&str, c_uint)] = &[$((stringify!($name), $name)),*];
    };
}

constants! {
    PORT_ACTIVE = 4, LINK_LAYER_ETHERNET = 2, QPF_GRH_REQUIRED = 1, FORK_DISABLED = 0, QPT_RC = 2,
    ACCESS_LOCAL_WRITE = 1, ACCESS_REMOTE_WRITE = 2, ACCESS_REMOTE_READ = 4,
    QPS_INIT = 1, QPS_RTR = 2, QPS_RTS = 3,
    WR_RDMA_WRITE = 0, WR_RDMA_WRITE_WITH_IMM = 1, WR_RDMA_READ = 4, SEND_INLINE = 8,
    QP_STATE = 1, QP_ACCESS_FLAGS = 1 << 3, QP_PKEY_INDEX = 1 << 4, QP_PORT = 1 << 5, QP_AV = 1 << 7,
    QP_PATH_MTU = 1 << 8, QP_TIMEOUT = 1 << 9, QP_RETRY_CNT = 1 << 10, QP_RNR_RETRY = 1 << 11,
    QP_RQ_PSN = 1 << 12, QP_MAX_QP_RD_ATOMIC = 1 << 13, QP_MIN_RNR_TIMER = 1 << 15,
    QP_SQ_PSN = 1 << 16, QP_MAX_DEST_RD_ATOMIC = 1 << 17, QP_DEST_QPN = 1 << 20,
}

/// Takes the domain, an offset, a length, the address that requests are to use, a file and the access.
type RegisterDmaBuf = unsafe extern "C" fn(Opaque, u64, usize, u64, c_int, c_uint) -> *mut Mr;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Verbs {
            $(pub(super) $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            /// It came with version 34 of the library.
            pub(super) reg_dmabuf_mr: Option<RegisterDmaBuf>,
        }

        impl Verbs {
            /// # Safety
            /// It must be libibverbs.
            unsafe fn find(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are the header's.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(concat!("ibv_", stringify!($name)).as_bytes())?,)*
                        reg_dmabuf_mr: library.get(b"ibv_reg_dmabuf_mr").ok().map(|it| *it),
                    })
                }
            }
        }
    };
}

functions! {
    fork_init() -> c_int;
    get_device_list(*mut c_int) -> *mut Opaque;
    free_device_list(*mut Opaque);
    get_device_name(Opaque) -> *const c_char;
    open_device(Opaque) -> *mut Context;
    query_port(*mut Context, u8, *mut PortAttributes) -> c_int;
    query_gid(*mut Context, u8, c_int, *mut [u64; 2]) -> c_int;
    alloc_pd(*mut Context) -> Opaque;
    reg_mr(Opaque, *mut u8, usize, c_uint) -> *mut Mr;
    dereg_mr(*mut Mr) -> c_int;
    create_comp_channel(*mut Context) -> *mut Channel;
    destroy_comp_channel(*mut Channel) -> c_int;
    create_cq(*mut Context, c_int, Opaque, *mut Channel, c_int) -> Opaque;
    destroy_cq(Opaque) -> c_int;
    get_cq_event(*mut Channel, *mut Opaque, *mut Opaque) -> c_int;
    ack_cq_events(Opaque, c_uint);
    create_qp(Opaque, *mut QpRequest) -> *mut Qp;
    modify_qp(*mut Qp, *mut QpAttributes, c_uint) -> c_int;
    destroy_qp(*mut Qp) -> c_int;
    wc_status_str(c_uint) -> *const c_char;
}

impl Verbs {
    /// The library then stays loaded.
    pub(super) fn load() -> Result<Self, libloading::Error> {
        // SAFETY: that is the library's name, and the signatures are the header's.
        unsafe {
            let library = Box::leak(Box::new(Library::new("libibverbs.so.1")?));
            let verbs = Self::find(library)?;
            // Before Linux 5.12, a fork could leave the NIC with pages that have become the child's.
            let status =
                library.get::<unsafe extern "C" fn() -> c_uint>(b"ibv_is_fork_initialized");
            if status.ok().is_none_or(|status| status() == FORK_DISABLED) {
                (verbs.fork_init)();
            }
            Ok(verbs)
        }
    }
}
