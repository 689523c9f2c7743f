//! Every level of SIMD that this CPU has, against the plain reference.

mod buffer;
mod conversions;
mod copies;
mod promises;
mod properties;
mod reference;

use std::io::Write;
use std::sync::LazyLock;

use unisono_compute::{Reducer, Simd, Source, Target};
use unisono_types::{DataType, Operator};

use buffer::Buffer;

static LEVELS: LazyLock<Vec<Simd>> = LazyLock::new(|| {
    let (available, missing): (Vec<_>, _) = Simd::ALL.iter().partition(|simd| simd.is_available());
    for simd in missing {
        // Not `eprintln!`, which the harness hides when a test passes.
        let notice = format!("skipped the {simd} level: this CPU lacks it\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    available
});

/// The values of one source, and whether they are wide.
type Column<'a> = (&'a [u64], bool);

/// Bytes in one stored value.
fn width(data_type: DataType, wide: bool) -> usize {
    if wide { data_type.accumulator() } else { data_type }.size()
}

/// Completes a reduction of `columns` over `ranks` ranks.
fn fold(
    simd: Simd,
    (data_type, operator, ranks): (DataType, Operator, usize),
    columns: &[Column],
    wide: bool,
) -> Vec<u64> {
    let count = columns[0].0.len();
    let mut inputs: Vec<_> = columns
        .iter()
        .map(|&(values, wide)| (Buffer::new(values, width(data_type, wide), 0), wide))
        .collect();
    let sources: Vec<_> = inputs
        .iter_mut()
        .map(|(input, wide)| Source { address: input.address(), wide: *wide, scaled: false })
        .collect();
    let mut output = Buffer::new(&vec![0x55; count], width(data_type, wide), 0);
    let target = Target { address: output.address(), wide, streaming: false };
    let reducer = Reducer::new(simd, data_type, operator, ranks).unwrap();
    // SAFETY: the buffers are separate, and each has `count` values of its width.
    unsafe { reducer.fold(&sources, &[target], count, 0, true) };
    output.values()
}

#[track_caller]
fn assert_same(actual: &[u64], expected: &[u64], case: impl std::fmt::Debug) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(actual == expected, "{actual:#x} at {index}, not {expected:#x}, in {case:?}");
    }
}
