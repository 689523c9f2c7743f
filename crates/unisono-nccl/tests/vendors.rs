//! The C library on top of vendors' runtimes and libraries. Their stand-ins replace the process's
//! own, so this is a program of its own.

use std::ffi::c_int;
use std::sync::{LazyLock, Mutex};

use libloading::os::unix::{Library as Loaded, RTLD_GLOBAL, RTLD_NOW};
use unisono_device::{Library, Platform};
use unisono_stand_ins::{StandIn, library_path, runtime_path};

const COUNT: usize = 1000;
const INT32: c_int = 2;
const SUM: c_int = 0;
/// `unisonoBitOr`, which NCCL lacks.
const OR: c_int = 0x5501;
const INVALID_USAGE: c_int = 5;

/// Tests change the environment, so they take turns. As when the library is preloaded, its names
/// come before NCCL's own.
static OURS: LazyLock<Mutex<Loaded>> = LazyLock::new(|| {
    // NVIDIA's driver is looked for only once.
    StandIn::open(Platform::Cuda, 0).unwrap();
    let file = std::env::current_exe().unwrap().with_file_name("libunisono_nccl.so");
    // SAFETY: it is ours.
    Mutex::new(unsafe { Loaded::open(Some(file), RTLD_NOW | RTLD_GLOBAL) }.unwrap())
});

macro_rules! call {
    ($ours:ident.$name:ident($($argument:expr => $type:ty),*)) => {
        call!($ours.$name($($argument => $type),*) == 0)
    };
    ($ours:ident.$name:ident($($argument:expr => $type:ty),*) == $result:expr) => {{
        let function = $ours.get::<extern "C" fn($($type),*) -> c_int>(stringify!($name).as_bytes());
        assert_eq!(function.unwrap()($($argument),*), $result, stringify!($name));
    }};
}

fn repeated(value: i32) -> Vec<u8> {
    value.to_ne_bytes().repeat(COUNT)
}

/// `hostRmaSupport` of `ncclCommProperties_t`, which starts with its size, magic and version.
fn has_one_sided_calls(ours: &Loaded, comm: usize) -> bool {
    const HOST_RMA_SUPPORT: usize = 44;
    let mut properties = [64, 23_200 << 32 | 0xcafe_beef_u64, 0, 0, 0, 0, 0, 0];
    // SAFETY: the types are those of `nccl.h`.
    unsafe {
        call!(ours.ncclCommQueryProperties(comm => usize, properties.as_mut_ptr() => *mut u64))
    };
    properties.map(u64::to_ne_bytes).as_flattened()[HOST_RMA_SUPPORT] != 0
}

#[test]
fn one_thread_drives_three_gpus_through_the_nccl_beneath() {
    let ours = OURS.lock().unwrap();
    let devices = [0, 1, 2].map(|it| StandIn::open(Platform::Cuda, it).unwrap());
    let streams = devices.each_ref().map(StandIn::stream);
    let buffers = devices.each_ref().map(|it| it.runtime.allocate(4 * COUNT).unwrap());
    // SAFETY: no other thread reads the environment, and the types are those of `nccl.h`.
    unsafe {
        std::env::set_var("UNISONO_NCCL_PATH", library_path(Library::Nccl));
        let mut comms = [0_usize; 3];
        std::env::set_var("NCCL_COMM_ID", "127.0.0.1:1");
        call!(ours.ncclCommInitAll(comms.as_mut_ptr() => *mut usize, 3 => c_int, 0 => usize) == INVALID_USAGE);
        std::env::remove_var("NCCL_COMM_ID");
        call!(ours.ncclCommInitAll(comms.as_mut_ptr() => *mut usize, 3 => c_int, 0 => usize));
        assert!(!has_one_sided_calls(&ours, comms[0]));
        for (op, result, used) in
            [(SUM, 1 + 3 + 5, "ncclAllReduce"), (OR, 1 | 3 | 5, "ncclBroadcast")]
        {
            call!(ours.ncclGroupStart());
            for rank in 0..3 {
                let address = buffers[rank].address;
                devices[rank].upload(streams[rank], address, &repeated(2 * rank as i32 + 1));
                call!(ours.ncclAllReduce(
                    address => usize, address => usize, COUNT => usize, INT32 => c_int, op => c_int,
                    comms[rank] => usize, streams[rank].0 => usize
                ));
            }
            call!(ours.ncclGroupEnd());
            for rank in 0..3 {
                let found = devices[rank].download(streams[rank], buffers[rank].address, 4 * COUNT);
                assert_eq!((found, devices[rank].calls(used)), (repeated(result), 1), "{used}");
            }
        }
        comms.into_iter().for_each(|comm| call!(ours.ncclCommDestroy(comm => usize)));
    }
}

#[test]
fn an_accelerators_memory_is_touched_only_through_its_runtime() {
    let ours = OURS.lock().unwrap();
    let device = StandIn::open(Platform::Hip, 1).unwrap();
    let (stream, memory) = (device.stream(), device.runtime.allocate(4 * COUNT + 4).unwrap());
    let (buffer, scalar) = (memory.address, memory.address + 4 * COUNT);
    device.upload(stream, buffer, &[repeated(7), 6_i32.to_ne_bytes().into()].concat());
    // SAFETY: no other thread reads the environment, and the types are those of `nccl.h`.
    unsafe {
        std::env::set_var("UNISONO_ACCELERATOR", "hip");
        std::env::set_var("UNISONO_RUNTIME_PATH", runtime_path(Platform::Hip));
        let (mut comm, mut op) = (0, 0);
        call!(ours.ncclMemAlloc(&mut comm => *mut usize, 8 => usize) == INVALID_USAGE);
        call!(ours.ncclCommInitAll(&mut comm => *mut usize, 1 => c_int, &1 => *const c_int));
        let (mut on_cpu, mut number) = (0, 5);
        std::env::set_var("UNISONO_DEVICE", "cpu");
        call!(ours.ncclCommInitAll(&mut on_cpu => *mut usize, 1 => c_int, 0 => usize));
        call!(ours.ncclBroadcast(
            &9 => *const i32, &mut number => *mut i32, 1 => usize, INT32 => c_int, 0 => c_int,
            on_cpu => usize, 0 => usize
        ));
        assert_eq!(number, 9);
        assert!(has_one_sided_calls(&ours, on_cpu));
        ["UNISONO_ACCELERATOR", "UNISONO_DEVICE", "UNISONO_RUNTIME_PATH"]
            .into_iter()
            .for_each(|it| std::env::remove_var(it));
        call!(ours.ncclRedOpCreatePreMulSum(
            &mut op => *mut c_int, scalar => usize, INT32 => c_int, 0 => c_int, comm => usize
        ));
        call!(ours.ncclAllReduce(
            buffer => usize, buffer => usize, COUNT => usize, INT32 => c_int, op => c_int,
            comm => usize, stream.0 => usize
        ));
        assert_eq!(device.download(stream, buffer, 4 * COUNT), repeated(42));
        call!(ours.ncclCommDestroy(comm => usize));
    }
}
