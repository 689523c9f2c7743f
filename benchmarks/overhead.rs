//! What a small host all-reduce costs through the C library, over the same call through Rust.
//!
//! Usage: overhead PATH/TO/libunisono_nccl.so

use std::error::Error;
use std::ffi::{c_int, c_void};
use std::time::Instant;

use unisono::{Communicator, Op};

const ELEMENTS: usize = 16;
const CALLS: u32 = 20_000;
/// Each with communicators of its own, since where their memory lies moves the time.
const ROUNDS: usize = 101;
const TARGET_NS: f64 = 50.0;
const FLOAT32: c_int = 7;
const SUM: c_int = 0;

type InitAll = unsafe extern "C" fn(*mut usize, c_int, *const c_int) -> c_int;
type Destroy = unsafe extern "C" fn(usize) -> c_int;
type AllReduce =
    unsafe extern "C" fn(*const f32, *mut f32, usize, c_int, c_int, usize, *mut c_void) -> c_int;

/// Nanoseconds for one call, by ranks that are threads.
fn time<C: Send>(comms: Vec<C>, call: impl Fn(&C, &[f32], &mut [f32]) + Sync) -> f64 {
    let (ranks, call) = (comms.len(), &call);
    let rank = move |comm: C| {
        let (input, mut output) = ([1.0; ELEMENTS], [0.0; ELEMENTS]);
        let mut batch = || {
            let started = Instant::now();
            (0..CALLS).for_each(|_| call(&comm, &input, &mut output));
            started.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
        };
        let [_warm_up, nanoseconds] = [batch(), batch()];
        assert_eq!(output, [ranks as f32; ELEMENTS]);
        nanoseconds
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = comms.into_iter().map(|it| scope.spawn(move || rank(it))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).fold(0.0, f64::max)
    })
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of libunisono_nccl.so")?;
    // SAFETY: no other thread exists yet, and the functions have these types in `nccl.h`.
    let (library, init_all, all_reduce, destroy) = unsafe {
        std::env::set_var("UNISONO_DEVICE", "cpu");
        let library = libloading::Library::new(path)?;
        let init_all = *library.get::<InitAll>(b"ncclCommInitAll")?;
        let all_reduce = *library.get::<AllReduce>(b"ncclAllReduce")?;
        let destroy = *library.get::<Destroy>(b"ncclCommDestroy")?;
        (library, init_all, all_reduce, destroy)
    };
    // SAFETY: the list has room for all ranks, and both buffers have that many elements.
    let through_c = |ranks: usize| unsafe {
        let mut comms = vec![0; ranks];
        assert_eq!(init_all(comms.as_mut_ptr(), ranks as c_int, std::ptr::null()), 0);
        let nanoseconds = time(comms.clone(), |&comm, input, output| {
            let (input, output, stream) =
                (input.as_ptr(), output.as_mut_ptr(), std::ptr::null_mut());
            assert_eq!(all_reduce(input, output, ELEMENTS, FLOAT32, SUM, comm, stream), 0);
        });
        comms.into_iter().for_each(|comm| assert_eq!(destroy(comm), 0));
        nanoseconds
    };
    let through_rust = |ranks| {
        let call = |comm: &Communicator, input: &[f32], output: &mut [f32]| {
            comm.all_reduce_into(input, output, Op::Sum).unwrap();
        };
        time(Communicator::local(ranks).unwrap(), call)
    };
    for ranks in [1, 2] {
        let pairs: Vec<_> = (0..ROUNDS).map(|_| (through_rust(ranks), through_c(ranks))).collect();
        let extra = median(pairs.iter().map(|(rust, c)| c - rust).collect());
        let (rust, c): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let (rust, c, verdict) =
            (median(rust), median(c), if extra <= TARGET_NS { "met" } else { "MISSED" });
        println!(
            "ranks {ranks}: Rust {rust:.0} ns, C {c:.0} ns, {extra:.0} ns more ({verdict}: at most {TARGET_NS})"
        );
    }
    drop(library);
    Ok(())
}
