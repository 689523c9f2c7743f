//! The wire format. Ranks of different builds must agree on it, so a change here is a new format.

use bytemuck::cast_slice;

use crate::common::{Coder, GRADIENTS, versions};

#[test]
fn groups_have_their_published_sizes() {
    for groups in [1, 2, 3, 64] {
        assert_eq!(Coder::best(GRADIENTS, 128 * groups).encoded_len(), 68 * groups);
        assert_eq!(Coder::best("taco", 128 * groups).encoded_len(), 136 * groups);
    }
}

/// A whole tile of eight rows, a last tile of three, and one step.
#[test]
fn codes_go_down_the_columns_and_the_scales_follow() {
    let mut values = [0.0; 11 * 32];
    for (row, code) in
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, -7.0, -1.0, -2.0, -3.0].iter().enumerate()
    {
        values[32 * row + 1] = 2.0 * code;
    }
    let mut expected = [0; 128 + 64 + 4];
    expected[4..8].copy_from_slice(&[0x21, 0x43, 0x65, 0x97]);
    expected[128 + 2..128 + 4].copy_from_slice(&[0xEF, 0x0D]);
    expected[192..].copy_from_slice(&2f32.to_le_bytes());
    assert_eq!(Coder::best("sdp4bit quantBits=4", values.len()).encode(&values), expected);
}

#[test]
fn bytes_and_decoded_bits_are_pinned() {
    let fnv = |bytes: &[u8]| {
        let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        bytes.iter().fold(0x811C_9DC5, mix)
    };
    // No library's generator, which might change.
    let scatter = |index: u32| index.pow(2).wrapping_mul(0x9E37_79B1) as i32 as f32 / 1e9;
    let mut values: Vec<_> = (0..2500).map(scatter).collect();
    values[2490] = f32::INFINITY;
    for (line, pinned) in [
        ("sdp4bit", [0x5A89_D972, 0xBD25_2B30]),
        (GRADIENTS, [0xF917_23F8, 0xCBD2_A9BE]),
        ("sdp4bit groupCount=100 quantBits=4 quantType=Asymmetric", [0x4701_53A5, 0x243E_1B2E]),
        (
            "sdp4bit groupCount=64 quantType=Asymmetric hadamard=true subAdd=true",
            [0x69C8_C84C, 0xD3B0_5B5D],
        ),
        ("taco", [0x4CC6_455C, 0x8D36_0337]),
        ("taco groupSize=512 fp8Format=E5M2 fp8MaxValue=100", [0x9DAA_224A, 0x64E2_E554]),
    ] {
        for simd in versions() {
            let mut coder = Coder::new(line, simd, values.len());
            // The second call is the first with something in the memory.
            coder.round_trip(&values);
            let bytes = coder.encode(&values);
            let hashes = [fnv(&bytes), fnv(cast_slice(&coder.decode(&bytes)))];
            assert_eq!(hashes, pinned, "{line} with {simd:?} gives {hashes:#010X?}");
        }
    }
}
