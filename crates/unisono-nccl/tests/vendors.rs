//! The C library on top of vendors' runtimes and libraries. Their stand-ins replace the process's
//! own, so this is a program of its own.

use std::ffi::{OsStr, c_int};
use std::mem::ManuallyDrop;
use std::process::Command;
use std::{env, thread};

use libloading::os::unix::{Library as Loaded, RTLD_GLOBAL, RTLD_NOW};
use unisono_device::{Library, Platform};
use unisono_stand_ins::{StandIn, library_path, runtime_path};

const COUNT: usize = 1000;
const INT32: c_int = 2;
const SUM: c_int = 0;
/// `unisonoBitOr`, which NCCL lacks.
const OR: c_int = 0x5501;
const INVALID_USAGE: c_int = 5;
/// `UNISONO_CPU`.
const CPU: c_int = -1;

#[derive(Clone, Copy)]
#[repr(C)]
struct UniqueId([u8; 128]);

/// Runs the current test in a new process with these variables, and gives the library only there.
/// Setting them in this one would race with the threads of the library and the stand-ins.
fn ours_with(variables: &[(&str, &OsStr)]) -> Option<ManuallyDrop<Loaded>> {
    const IS_CHILD: &str = "UNISONO_TEST_VENDORS_CHILD";
    let program = env::current_exe().unwrap();
    if env::var_os(IS_CHILD).is_none() {
        let output = Command::new(program)
            .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
            .envs([(IS_CHILD, "1"), ("UNISONO_INTERFACE", "lo")])
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && said.contains(" 1 passed"), "{}\n{said}", output.status);
        return None;
    }
    // NVIDIA's driver is looked for only once.
    StandIn::open(Platform::Cuda, 0).unwrap();
    // As when the library is preloaded, its names come before NCCL's own, and it is never unloaded.
    let file = program.with_file_name("libunisono_nccl.so");
    // SAFETY: it is ours.
    Some(ManuallyDrop::new(unsafe { Loaded::open(Some(file), RTLD_NOW | RTLD_GLOBAL) }.unwrap()))
}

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

fn assert_is_on_the_cpu(ours: &Loaded, comm: usize) {
    let mut number = 5;
    // SAFETY: the types are those of `nccl.h`.
    unsafe {
        call!(ours.ncclBroadcast(
            &9 => *const i32, &mut number => *mut i32, 1 => usize, INT32 => c_int, 0 => c_int,
            comm => usize, 0 => usize
        ));
    }
    assert_eq!(number, 9);
    assert!(has_one_sided_calls(ours, comm));
}

#[test]
fn the_nccl_beneath_is_refused_beside_an_agreed_id() {
    let nccl = library_path(Library::Nccl);
    let variables =
        [("UNISONO_NCCL_PATH", nccl.as_ref()), ("NCCL_COMM_ID", "127.0.0.1:1".as_ref())];
    let Some(ours) = ours_with(&variables) else { return };
    let mut comms = [0_usize; 3];
    // SAFETY: the types are those of `nccl.h`.
    unsafe {
        call!(ours.ncclCommInitAll(comms.as_mut_ptr() => *mut usize, 3 => c_int, 0 => usize) == INVALID_USAGE);
    }
}

#[test]
fn one_thread_drives_three_gpus_through_the_nccl_beneath() {
    let nccl = library_path(Library::Nccl);
    let Some(ours) = ours_with(&[("UNISONO_NCCL_PATH", nccl.as_ref())]) else { return };
    let devices = [0, 1, 2].map(|it| StandIn::open(Platform::Cuda, it).unwrap());
    let streams = devices.each_ref().map(StandIn::stream);
    let buffers = devices.each_ref().map(|it| it.runtime.allocate(4 * COUNT).unwrap());
    // SAFETY: the types are those of `nccl.h`.
    unsafe {
        let mut comms = [0_usize; 3];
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
fn the_cpu_can_be_demanded_although_an_accelerator_is_named() {
    let hip = runtime_path(Platform::Hip);
    let variables = [
        ("UNISONO_ACCELERATOR", "hip".as_ref()),
        ("UNISONO_RUNTIME_PATH", hip.as_ref()),
        ("UNISONO_DEVICE", "cpu".as_ref()),
    ];
    let Some(ours) = ours_with(&variables) else { return };
    let mut comm = 0;
    // SAFETY: the types are those of `nccl.h`.
    unsafe { call!(ours.ncclCommInitAll(&mut comm => *mut usize, 1 => c_int, 0 => usize)) };
    assert_is_on_the_cpu(&ours, comm);
}

#[test]
fn an_accelerators_memory_is_touched_only_through_its_runtime() {
    let hip = runtime_path(Platform::Hip);
    let variables =
        [("UNISONO_ACCELERATOR", "hip".as_ref()), ("UNISONO_RUNTIME_PATH", hip.as_ref())];
    let Some(ours) = ours_with(&variables) else { return };
    let device = StandIn::open(Platform::Hip, 1).unwrap();
    let (stream, memory) = (device.stream(), device.runtime.allocate(4 * COUNT + 4).unwrap());
    let (buffer, scalar) = (memory.address, memory.address + 4 * COUNT);
    device.upload(stream, buffer, &[repeated(7), 6_i32.to_ne_bytes().into()].concat());
    // SAFETY: the types are those of `nccl.h` and `unisono.h`.
    unsafe {
        let (mut comm, mut op) = (0, 0);
        call!(ours.ncclMemAlloc(&mut comm => *mut usize, 8 => usize) == INVALID_USAGE);
        call!(ours.ncclCommInitAll(&mut comm => *mut usize, 1 => c_int, &1 => *const c_int));
        let (mut on_cpu, mut id) = (0, UniqueId([0; 128]));
        call!(ours.ncclGetUniqueId(&mut id => *mut UniqueId));
        call!(ours.unisonoCommInitRank(
            &mut on_cpu => *mut usize, 1 => c_int, id => UniqueId, 0 => c_int, CPU => c_int,
            0 => usize
        ));
        assert_is_on_the_cpu(&ours, on_cpu);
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
