//! The parameters that shape the bytes, and the arithmetic that is done once for a group.

use crate::grouped::{Layout, NAN, ROW_LEN, Scales};

#[derive(Clone, Copy)]
pub(super) struct Scheme {
    /// A multiple of a row if it is transformed.
    pub(super) group_len: usize,
    pub(super) bits: usize,
    /// `Asymmetric`.
    pub(super) is_centred: bool,
    /// `hadamard`.
    pub(super) is_transformed: bool,
    /// `subAdd`.
    pub(super) is_difference: bool,
}

impl Scheme {
    pub(super) fn layout(self, count: usize) -> Layout {
        Layout {
            bits: self.bits,
            rows: count.div_ceil(ROW_LEN),
            groups: count.div_ceil(self.group_len),
            scales: 1 + usize::from(self.is_centred),
        }
    }

    /// How many coefficients stand for `count` values. A transformed row is needed whole.
    pub(super) fn coefficients(self, count: usize) -> usize {
        if self.is_transformed { count.next_multiple_of(ROW_LEN) } else { count }
    }

    /// All sums are formed at this fraction of their size, so that none overflows. A difference
    /// can be twice `f32::MAX`, and the errors of a row can add up to 32/14 of that.
    pub(super) fn headroom(self) -> f32 {
        if self.is_transformed || self.is_difference { 8.0 } else { 1.0 }
    }

    /// What the encoder multiplies values by. It includes the factor of both transforms.
    pub(super) fn shrinkage(self) -> f32 {
        1.0 / (self.headroom() * if self.is_transformed { ROW_LEN as f32 } else { 1.0 })
    }

    /// The step and the centre of a group whose coefficients go from `least` to `greatest`.
    #[inline]
    pub(super) fn scales(self, least: f32, greatest: f32) -> Scales {
        if !(least.is_finite() && greatest.is_finite()) {
            return [NAN, 0.0];
        }
        // Adding zero hides which of two zeros was taken as an extreme.
        let centre = if self.is_centred { 0.5 * least + 0.5 * greatest + 0.0 } else { 0.0 };
        let reach = (greatest - centre).max(centre - least);
        let greatest_code = ((1 << (self.bits - 1)) - 1) as f32;
        // The reciprocal of a smaller step could overflow.
        [(reach / greatest_code).max(f32::MIN_POSITIVE), centre]
    }
}
