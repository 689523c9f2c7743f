//! Thirty-two lanes, in as many registers as that takes.

use std::ops::{Add, BitAnd, BitOr, Mul, Sub};

use super::register::{Register, cast};
use crate::grouped::{Delivery, NAN, ROW_LEN};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Row<V: Register>(pub(super) V::Array);

/// A way of making one value of many.
#[derive(Clone, Copy)]
pub(crate) enum Fold {
    Sum,
    Least,
    Greatest,
    /// The greatest of magnitudes, among which a NaN is the greatest of all.
    Peak,
}

/// Defines methods that do to each register what [`Register`]'s of the same name do.
/// Knowing that a shift is short saves the compiler a test.
macro_rules! lanewise {
    ($($vis:vis $method:ident($($row:ident),* $(; $scalar:ident)?) $(as $inner:ident)?;)+) => {$(
        #[inline(always)]
        $vis fn $method(mut self $(, $row: Self)* $(, $scalar: u32)?) -> Self {
            for index in 0..Self::REGISTERS {
                self.0[index] = lanewise!(@name $($inner)? $method)(
                    self.0[index] $(, $row.0[index])* $(, $scalar % u32::BITS)?
                );
            }
            self
        }
    )+};
    (@name $name:ident $($_:ident)?) => { V::$name };
}

macro_rules! operators {
    ($($operator:ident: $method:ident $(as $inner:ident)?),+) => {$(
        impl<V: Register> $operator for Row<V> {
            type Output = Self;
            lanewise!($method(other) $(as $inner)?;);
        }
    )+};
}

operators!(Add: add, Sub: sub, Mul: mul, BitAnd: bitand as and, BitOr: bitor as or);

impl<V: Register> Row<V> {
    pub(super) const REGISTERS: usize = ROW_LEN / V::LANES;

    lanewise! {
        pub(crate) exact_mul_add(factor, addend);
        pub(crate) min(other);
        pub(crate) max(other);
        pub(crate) unless_nan(probe, other);
        pub(crate) round_to_integer();
        pub(crate) convert_to_float();
        pub(crate) integer_add(other);
        pub(crate) integer_max(other);
        pub(crate) shift_left(; bits);
        pub(crate) shift_right(; bits);
        pub(crate) shift_right_signed(; bits);
    }

    #[inline(always)]
    pub(crate) fn new(lanes: [f32; ROW_LEN]) -> Self {
        // SAFETY: any bits are a register.
        unsafe { cast(lanes) }
    }

    #[inline(always)]
    pub(crate) fn lanes(self) -> [f32; ROW_LEN] {
        // SAFETY: any bits are an `f32`.
        unsafe { cast(self) }
    }

    #[inline(always)]
    pub(crate) fn splat(value: f32) -> Self {
        Self::new([value; ROW_LEN])
    }

    #[inline(always)]
    pub(crate) fn splat_bits(bits: u32) -> Self {
        Self::splat(f32::from_bits(bits))
    }

    /// A row of `values`, with zeros for what lies past their end.
    #[inline(always)]
    pub(crate) fn load(values: &[f32], row: usize) -> Self {
        match values.as_chunks().0.get(row) {
            Some(&whole) => Self::new(whole),
            None => Self::new(load_last(values, row)),
        }
    }

    /// Writes a row of `values`, as far as they go.
    #[inline(always)]
    pub(crate) fn store(self, values: &mut [f32], row: usize) {
        match values.as_chunks_mut().0.get_mut(row) {
            Some(whole) => *whole = self.lanes(),
            None => store_last(self.lanes(), values, row),
        }
    }

    #[inline(always)]
    pub(crate) fn deliver(mut self, delivery: Delivery, targets: &mut [f32], row: usize) {
        if delivery == Delivery::Add {
            self = Self::load(targets, row) + self;
        }
        self.store(targets, row);
    }

    #[inline(always)]
    pub(crate) fn abs(self) -> Self {
        self & Self::splat_bits(u32::MAX >> 1)
    }

    /// As [`crate::grouped::settle`].
    #[inline(always)]
    pub(crate) fn settle(self) -> Self {
        let clamped = self.max(Self::splat(f32::MIN)).min(Self::splat(f32::MAX));
        clamped.unless_nan(self, Self::splat(NAN))
    }

    /// Its own lanes before `column`, and from there on those of `other`.
    #[inline(always)]
    pub(crate) fn splice(self, column: usize, other: Self) -> Self {
        static EDGE: [[f32; ROW_LEN]; 2] = [[0.0; ROW_LEN], [NAN; ROW_LEN]];
        self.unless_nan(Self::load(&EDGE.as_flattened()[ROW_LEN - column..], 0), other)
    }

    /// Folds the lanes in half until one is left.
    #[inline(always)]
    pub(crate) fn fold(mut self, fold: Fold) -> f32 {
        for stage in (0..Self::REGISTERS.ilog2()).rev() {
            for index in 0..1 << stage {
                self.0[index] = fold.join(self.0[index], self.0[index + (1 << stage)]);
            }
        }
        for stage in (0..V::LANES.ilog2()).rev() {
            self.0[0] = fold.join(self.0[0], self.0[0].exchange(1 << stage));
        }
        self.lanes()[0]
    }
}

impl Fold {
    #[inline(always)]
    fn join<V: Register>(self, one: V, another: V) -> V {
        match self {
            Self::Sum => one.add(another),
            Self::Least => one.min(another),
            Self::Greatest => one.max(another),
            Self::Peak => one.integer_max(another),
        }
    }
}

#[cold]
#[inline(never)]
fn load_last(values: &[f32], row: usize) -> [f32; ROW_LEN] {
    let (rest, mut lanes) = (values.get(row * ROW_LEN..).unwrap_or_default(), [0.0; ROW_LEN]);
    lanes[..rest.len()].copy_from_slice(rest);
    lanes
}

#[cold]
#[inline(never)]
fn store_last(lanes: [f32; ROW_LEN], values: &mut [f32], row: usize) {
    let rest = values.get_mut(row * ROW_LEN..).unwrap_or_default();
    rest.copy_from_slice(&lanes[..rest.len()]);
}
