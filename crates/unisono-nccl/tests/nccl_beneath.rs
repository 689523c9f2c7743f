//! On several GPUs, the C library hands calls to the NCCL beneath it. Both the driver and that NCCL
//! are stand-ins, which replace the process's, so this is a program of its own.

use std::ffi::c_int;

use libloading::os::unix::{Library as Loaded, RTLD_GLOBAL, RTLD_NOW};
use unisono_device::{Library, Platform};
use unisono_stand_ins::{StandIn, library_path};

const GPUS: usize = 3;
const COUNT: usize = 1000;
const INT32: c_int = 2;
const SUM: c_int = 0;
/// `unisonoBitOr`, which NCCL lacks.
const OR: c_int = 0x5501;

#[test]
fn one_thread_drives_three_gpus_through_it() {
    let devices: Vec<_> = (0..GPUS).map(|it| StandIn::open(Platform::Cuda, it).unwrap()).collect();
    let streams: Vec<_> = devices.iter().map(StandIn::stream).collect();
    let buffers: Vec<_> =
        devices.iter().map(|it| it.runtime.allocate(4 * COUNT).unwrap()).collect();
    let ours = std::env::current_exe().unwrap().with_file_name("libunisono_nccl.so");
    // SAFETY: no other thread reads the environment, and the types are those of `nccl.h`.
    unsafe {
        std::env::set_var("UNISONO_NCCL_PATH", library_path(Library::Nccl));
        // As when it is preloaded, its names come before NCCL's own.
        let ours =
            std::mem::ManuallyDrop::new(Loaded::open(Some(ours), RTLD_NOW | RTLD_GLOBAL).unwrap());
        macro_rules! call {
            ($name:literal($($argument:expr => $type:ty),*)) => {{
                let function = ours.get::<extern "C" fn($($type),*) -> c_int>($name.as_bytes());
                assert_eq!(function.unwrap()($($argument),*), 0, $name);
            }};
        }
        let mut comms = [0_usize; GPUS];
        call!("ncclCommInitAll"(comms.as_mut_ptr() => *mut usize, GPUS as c_int => c_int, 0 => usize));
        for (op, result, used) in
            [(SUM, 1 + 3 + 5, "ncclAllReduce"), (OR, 1 | 3 | 5, "ncclBroadcast")]
        {
            call!("ncclGroupStart"());
            for rank in 0..GPUS {
                let (address, own) = (buffers[rank].address, (2 * rank as i32 + 1).to_ne_bytes());
                devices[rank].upload(streams[rank], address, &own.repeat(COUNT));
                call!("ncclAllReduce"(
                    address => usize, address => usize, COUNT => usize, INT32 => c_int, op => c_int,
                    comms[rank] => usize, streams[rank].0 => usize
                ));
            }
            call!("ncclGroupEnd"());
            for rank in 0..GPUS {
                let found = devices[rank].download(streams[rank], buffers[rank].address, 4 * COUNT);
                assert_eq!(found, i32::to_ne_bytes(result).repeat(COUNT));
                assert_eq!(devices[rank].calls(used), 1, "{used}");
            }
        }
        comms.into_iter().for_each(|comm| call!("ncclCommDestroy"(comm => usize)));
    }
}
