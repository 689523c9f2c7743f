//! Between the stream, where a quad's bits are together, and a matrix for each word of all quads.

use super::slice::Matrix;

/// Fills `stream`. A quad's bits beyond `codes` are zeros.
pub(super) fn pack(codes: &[Matrix], quad_bits: usize, stream: &mut [u8]) {
    let stream = stream.as_chunks_mut().0;
    if quad_bits.is_multiple_of(32) && quad_bits / 32 == codes.len() {
        for (index, code) in codes.iter().enumerate() {
            for (quad, word) in stream.chunks_exact_mut(codes.len()).zip(code.words()) {
                quad[index] = word.to_le_bytes();
            }
        }
        return;
    }
    let (mut quad, mut index, mut held, mut filled) = (0, 0, 0, 0);
    for word in stream {
        while filled < 32 {
            let next = codes.get(index).and_then(|code| code.words().get(quad));
            held |= u64::from(*next.unwrap_or(&0)) << filled;
            let left = quad_bits - 32 * index;
            filled += left.min(32);
            (quad, index) = if left > 32 { (quad, index + 1) } else { (quad + 1, 0) };
        }
        *word = (held as u32).to_le_bytes();
        (held, filled) = (held >> 32, filled - 32);
    }
}

/// A quad's last word is filled up with whatever follows it.
pub(super) fn unpack(stream: &[u8], quad_bits: usize, codes: &mut [Matrix]) {
    for (index, code) in codes.iter_mut().enumerate() {
        if quad_bits.is_multiple_of(32) {
            let quads = stream.as_chunks().0.chunks_exact(quad_bits / 32);
            for (word, quad) in code.words_mut().iter_mut().zip(quads) {
                *word = u32::from_le_bytes(quad[index]);
            }
        } else {
            let places = (32 * index..8 * stream.len()).step_by(quad_bits);
            for (word, place) in code.words_mut().iter_mut().zip(places) {
                *word = (first_bits(&stream[place / 8..]) >> (place % 8)) as u32;
            }
        }
    }
}

fn first_bits(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&first) => u64::from_le_bytes(first),
        None => bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}
