//! Random elements.

use fastrand::Rng;
use unisono_types::DataType;

/// Mostly of like size. Some are the type's largest or any bits at all, and they may end in zeros.
pub(super) fn values(random: &mut Rng, data_type: DataType, len: usize) -> Vec<u8> {
    let (largest, rarity) = (
        if data_type == DataType::F16 {
            0x7bff
        } else {
            0x7f7f_ffff >> (32 - 8 * data_type.size())
        },
        [40, 10_000][random.usize(..2)],
    );
    let nonzero = if random.bool() { len } else { random.usize(..=len) };
    let value = |index| match random.u32(..rarity) {
        _ if index >= nonzero => 0,
        0 => largest,
        1 => u32::MAX,
        2 => random.u32(..),
        _ => typical(random, data_type),
    };
    (0..len).map(value).flat_map(|it| it.to_le_bytes().into_iter().take(data_type.size())).collect()
}

/// The bits of a number of either sign that is not far from 2.
pub(super) fn typical(random: &mut Rng, data_type: DataType) -> u32 {
    let sign = 1 << (8 * data_type.size() - 1);
    random.u32(..) & (sign | ((sign >> 6) - 1)) | sign >> 1
}
