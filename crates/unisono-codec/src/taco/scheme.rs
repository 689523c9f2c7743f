//! The parameters, and the arithmetic that is done once for a group.

use super::fp8::Fp8;
use crate::grouped::{Layout, NAN, ROW_LEN};

/// At this gain, 512 values of `f32::MAX` still have a finite sum.
pub(super) const LEAST_GAIN: f32 = 1e-3;
pub(super) const GREATEST_GAIN: f32 = 1e3;

#[derive(Clone, Copy)]
pub(super) struct Scheme {
    pub(super) fp8: Fp8,
    pub(super) saturates: bool,
    pub(super) group_len: usize,
    /// 1/√G, which makes the transform keep lengths.
    pub(super) normaliser: f32,
    pub(super) target_range: f32,
    pub(super) lambda: f32,
    /// `fp8MaxValue`.
    pub(super) target_rms: f32,
}

impl Scheme {
    /// A short last group is filled with zeros, and all its coefficients are sent.
    pub(super) fn layout(self, count: usize) -> Layout {
        let groups = count.div_ceil(self.group_len);
        Layout { bits: 8, rows: groups * (self.group_len / ROW_LEN), groups, scales: 2 }
    }

    /// What `count` values are multiplied by before the transform: the formula's `a`.
    #[inline]
    pub(super) fn gain(self, sum_of_squares: f32, count: usize) -> f32 {
        let gain = self.target_rms / (sum_of_squares / count as f32 + self.lambda).sqrt();
        // A NaN takes the least gain.
        if gain > LEAST_GAIN { gain.min(GREATEST_GAIN) } else { LEAST_GAIN }
    }

    /// The formula's `s`, from the greatest magnitude that the unnormalised transform gave.
    /// It is NaN for a group that cannot be coded.
    #[inline]
    pub(super) fn scale(self, peak: f32) -> f32 {
        // The reciprocal of a smaller scale could overflow.
        let scale = (peak * self.normaliser / self.target_range).max(f32::MIN_POSITIVE);
        let fits = self.saturates || peak * self.multiplier(scale) < self.fp8.overflow;
        if peak.is_finite() && fits { scale } else { NAN }
    }

    /// Takes the unnormalised transform to the range of the codes.
    #[inline]
    pub(super) fn multiplier(self, scale: f32) -> f32 {
        self.normaliser / scale
    }
}
