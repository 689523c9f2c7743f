//! The mover's jobs on frames.

use fastrand::Rng;
use unisono_codec::gpu::{Damage, Input};
use unisono_codec::{BLOCK_LEN, Format};
use unisono_device::kernel::{MAX_MOVE_BLOCKS, MoveJob};
use unisono_types::{ErrorKind, Result};

use super::formats::toy_formats;
use super::placed::Placed;
use super::scenario::Scenario;
use crate::mover::proxy::{Caller, Proxy, with_mover_for};

/// Has one kernel do what `post` gives it.
fn serve(
    caller: &Caller<'_>,
    proxy: &mut Proxy,
    blocks: u32,
    post: impl FnOnce(&mut Proxy),
) -> Result<()> {
    caller.launch(1, blocks)?;
    proxy.await_request();
    post(proxy);
    proxy.await_idle();
    proxy.queue.finish();
    caller.await_exit()
}

fn post(proxy: &mut Proxy, scenario: &Scenario<'_>, placed: &Placed) {
    // SAFETY: the buffers suit the job, and are not freed while a kernel runs.
    scenario.placed(&placed.addresses, |&job| unsafe { proxy.post(&MoveJob::Transcode(job)) });
}

fn assert_are_the_hosts(formats: &[Format]) {
    with_mover_for(formats, |caller, proxy| {
        let random = &mut Rng::with_seed(1);
        for (blocks, most_blocks) in [(1, 3), (1, 20), (3, 40), (MAX_MOVE_BLOCKS, 20)] {
            let mut all = Vec::new();
            for _ in 0..40 {
                let scenario = Scenario::random(random, formats, most_blocks);
                all.push((Placed::new(caller.stream, &scenario, || random.bool())?, scenario));
            }
            serve(caller, proxy, blocks, |proxy| {
                all.iter().for_each(|(placed, scenario)| post(proxy, scenario, placed));
            })?;
            assert_eq!(proxy.queue.damage().map(|it| it.error.to_string()), None);
            for (placed, scenario) in all {
                scenario.assert_outcome(placed.buffers(caller.stream)?);
            }
        }
        Ok(())
    });
}

#[test]
fn transcodings_with_toy_codecs_are_the_hosts() {
    assert_are_the_hosts(&toy_formats());
}

#[test]
fn the_first_damaged_input_is_named() {
    let formats = toy_formats();
    with_mover_for(&formats, |caller, proxy| {
        let (random, mut all) = (&mut Rng::with_seed(2), Vec::new());
        for tag in [7, 8, 9] {
            let [_, mut scenario] = Scenario::there_and_back(&formats[0], 9 * BLOCK_LEN, random);
            let raw = Input::Raw(scenario.raw(random));
            scenario.inputs.insert(0, raw);
            scenario.job.tag = tag;
            assert!(tag == 7 || scenario.damage(random) == Some(1));
            all.push((Placed::new(caller.stream, &scenario, || true)?, scenario));
        }
        serve(caller, proxy, 4, |proxy| {
            all.iter().for_each(|(placed, scenario)| post(proxy, scenario, placed));
        })?;
        let Damage { tag, input, error } = proxy.queue.damage().unwrap();
        assert_eq!((tag, input, error.kind()), (8, Some(1), ErrorKind::Mismatch));
        Ok(())
    });
}

#[test]
fn a_frame_is_copied_as_far_as_its_head_says_and_its_room_allows() {
    let formats = toy_formats();
    with_mover_for(&formats, |caller, proxy| {
        let random = &mut Rng::with_seed(3);
        let varying = formats.iter().find(|format| format.varies).unwrap();
        let len = 3 * BLOCK_LEN;
        let bytes = varying.bytes(len);
        for (stated, copied) in [(0, 8), (48, 48), (70_000, 70_000), (u32::MAX, bytes)] {
            let [_, mut scenario] = Scenario::there_and_back(varying, len, random);
            // The buffer of values becomes the target.
            scenario.buffers[2].bytes = vec![0x5a; bytes];
            scenario.buffers[1].bytes[..4].copy_from_slice(&stated.to_le_bytes());
            let placed = Placed::new(caller.stream, &scenario, || random.bool())?;
            let (source, targets) = (placed.addresses[1], &placed.addresses[2..]);
            // SAFETY: both have that room, and are not freed while a kernel runs.
            serve(caller, proxy, 4, |proxy| unsafe {
                proxy.post(&MoveJob::CopyFrame { source, targets, bytes });
            })?;
            let mut expected = scenario.buffers[1].bytes[..copied].to_vec();
            expected.resize(bytes, 0x5a);
            assert!(placed.buffers(caller.stream)?[2] == expected, "{stated} bytes were stated");
        }
        Ok(())
    });
}
