//! The two formats of eight bits.
//!
//! Their codes for NaN and infinity are never written, since a group's scale says that. They are
//! read as the numbers that would follow the largest.

const SIGN: u8 = 0x80;

#[derive(Clone, Copy)]
pub(super) struct Fp8 {
    pub(super) mantissa_bits: u32,
    pub(super) least_normal: f32,
    pub(super) largest: f32,
    /// The least `f32` that rounds to more than the largest.
    pub(super) overflow: f32,
}

impl Fp8 {
    pub(super) const E4M3: Self = Self {
        mantissa_bits: 3,
        least_normal: 1.0 / 64.0,
        largest: 448.0,
        overflow: 464f32.next_up(),
    };
    pub(super) const E5M2: Self =
        Self { mantissa_bits: 2, least_normal: 1.0 / 16384.0, largest: 57344.0, overflow: 61440.0 };

    /// The nearest code, the even one on a tie.
    pub(super) fn code(self, value: f32) -> u8 {
        let magnitude = value.abs().min(self.largest);
        let binades = (self.binade(magnitude) / self.least_normal) as u32;
        let units = (magnitude / self.spacing(magnitude)).round_ties_even() as u32;
        let code = (binades.ilog2() << self.mantissa_bits) + units;
        code as u8 | if value.is_sign_negative() { SIGN } else { 0 }
    }

    pub(super) fn value(self, code: u8) -> f32 {
        let one = 1u64 << self.mantissa_bits;
        let units = match (u64::from(code & !SIGN) / one, u64::from(code) % one) {
            (0, mantissa) => mantissa,
            (exponent, mantissa) => (one + mantissa) << (exponent - 1),
        };
        let magnitude = units as f32 * self.spacing(0.0);
        if code & SIGN == 0 { magnitude } else { -magnitude }
    }

    /// The farthest that a value of this magnitude is from its code.
    pub(super) fn error_bound(self, magnitude: f32) -> f64 {
        let clipped = f64::from(magnitude) - f64::from(self.largest);
        clipped.max(f64::from(self.spacing(magnitude.min(self.largest))) / 2.0)
    }

    /// The distance between the codes around `magnitude`.
    fn spacing(self, magnitude: f32) -> f32 {
        self.binade(magnitude) / (1 << self.mantissa_bits) as f32
    }

    /// The power of two at or below `magnitude`. Subnormals are spaced like the least normals.
    fn binade(self, magnitude: f32) -> f32 {
        f32::from_bits(magnitude.to_bits() & f32::INFINITY.to_bits()).max(self.least_normal)
    }
}
