//! Damages well-formed messages, for the tests that fuzz what reads them.

use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::net::Frame;

/// Runs `case` with `UNISONO_TEST_FUZZ` seeds, and fails if it makes a task of the monitor panic.
pub(crate) fn fuzz(mut case: impl FnMut(&mut Rng)) {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let is_ours = std::thread::current().name() == Some("unisono-monitor");
            PANICS.fetch_add(is_ours.into(), Relaxed);
            usual(panic);
        }));
    });
    let cases = std::env::var("UNISONO_TEST_FUZZ").map_or(1000, |text| text.parse().unwrap());
    for seed in 0..cases {
        case(&mut Rng::with_seed(seed));
        assert_eq!(PANICS.load(Relaxed), 0, "the monitor has panicked by seed {seed}");
    }
}

/// Mostly it still parses, since that reaches the most code.
pub(crate) fn mutate(message: &impl serde::Serialize, dice: &mut Rng) -> Frame {
    let mut value = serde_json::to_value(message).unwrap();
    (0..dice.usize(..3)).for_each(|_| mutate_value(&mut value, dice));
    let mut frame = Frame::of(&value);
    if dice.u8(..8) == 0 {
        // A message that is cut short would only be waited for.
        match dice.bool() {
            true => frame.bytes[3] = dice.u8(1..),
            false => flip(&mut frame.bytes[4..], dice),
        }
    }
    frame
}

pub(crate) fn flip(bytes: &mut [u8], dice: &mut Rng) {
    bytes[dice.usize(..bytes.len())] ^= dice.u8(1..);
}

fn mutate_value(value: &mut Value, dice: &mut Rng) {
    let extremes = [u32::MAX.into(), u64::MAX, dice.u64(..), dice.u64(..5), dice.u64(..5)];
    match value {
        _ if dice.u8(..30) == 0 => *value = json!([null, -1, "", [], {}])[dice.usize(..5)].take(),
        Value::Object(fields) => {
            dice.choice(fields.values_mut()).into_iter().for_each(|it| mutate_value(it, dice));
        }
        Value::Array(items) if !items.is_empty() => {
            let index = dice.usize(..items.len());
            match dice.u8(..6) {
                0 => drop(items.remove(index)),
                1 => items.extend(vec![items[index].clone(); dice.usize(1..20)]),
                _ => mutate_value(&mut items[index], dice),
            }
        }
        Value::Bool(flag) => *flag ^= true,
        Value::String(text) => *text = "é".repeat(1 << dice.u8(..15)),
        _ => *value = dice.choice(extremes).into(),
    }
}
