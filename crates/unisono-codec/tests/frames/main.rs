//! Frames, and the pass that decodes, reduces and encodes them.

mod damage;
#[allow(dead_code)]
#[path = "../emulator/guarded.rs"]
mod guarded;
mod model;
mod toys;

use unisono_codec::{Format, Input, Output, Scratch, Transcoding};
use unisono_compute::{Reducer, Simd, Source, Target};
use unisono_types::{Error, Operator};

use self::guarded::Guarded;

type Outcome<T> = Result<T, (Option<usize>, Error)>;

/// The frame of these elements, with a fresh memory.
fn encode(format: &Format, elements: &[u8], salt: u32) -> Outcome<Vec<u8>> {
    let count = elements.len() / format.data_type.size();
    let (frame, mut memory) = (Guarded::new(&vec![0xee; format.bytes(count)]), vec![0.0; count]);
    let input = Input::Raw(Source { address: elements.as_ptr(), wide: false, scaled: false });
    let output = Output { format, address: frame.address(), memory: memory.as_mut_ptr() };
    // SAFETY: each operand holds `count` values.
    let len = unsafe { convert(format, input, (Some(output), &[]), count, salt) }?;
    Ok(frame.contents()[..len].to_vec())
}

/// The `count` elements in `frame`, which is followed by junk up to the room that it may take.
fn decode(format: &Format, frame: &[u8], count: usize, salt: u32) -> Outcome<Vec<u8>> {
    let mut room = frame.to_vec();
    room.resize(format.bytes(count), 0xee);
    let (frame, mut memory) = (Guarded::new(&room), vec![0.0; count]);
    let elements = Guarded::new(&vec![0xee; count * format.data_type.size()]);
    let input = Input::Frame(format, frame.address(), memory.as_mut_ptr());
    let target = Target { address: elements.address(), wide: false, streaming: false };
    // SAFETY: each operand holds `count` values.
    let outcome = unsafe { convert(format, input, (None, &[target]), count, salt) };
    let elements = elements.contents().to_vec();
    outcome.map(|_| elements)
}

/// # Safety
/// As for [`Transcoding::run`].
unsafe fn convert(
    format: &Format,
    input: Input,
    (output, targets): (Option<Output>, &[Target]),
    count: usize,
    salt: u32,
) -> Outcome<usize> {
    let (data_type, simd) = (format.data_type, Simd::best());
    let transcoding = Transcoding {
        data_type,
        reducer: &Reducer::new(simd, data_type, Operator::Sum, 1).unwrap(),
        simd,
        inputs: &[input],
        output,
        targets,
        scalar_bits: 0,
        completes: false,
        salt,
    };
    // SAFETY: the caller's contract.
    unsafe { transcoding.run(count, &mut Scratch::boxed()) }
}
