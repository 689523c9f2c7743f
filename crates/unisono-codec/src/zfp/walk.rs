//! The code of `reference` as a machine that takes one bit a step, for a group of quads at once.
//!
//! Quads differ in what their n-th bit means, but all have an n-th bit, so none ever waits. Each
//! state of the machine, and each plane, is the slice of the quads that are there.

use unisono_compute::vectorised;

use super::PLANES;
use super::slice::{Matrix, Slice, one_at_a_time};

vectorised! {
    /// Fills `code` from transposed coefficients. It must be zeros, which absent quads keep.
    pub(super) fn write(present: &Slice, coefficients: &[Matrix; 4], code: &mut [Slice]) -> () {
        let mut walk = Walk::new(*present);
        for bit in code {
            let mut digits = [Slice::NONE; 4];
            for plane in walk.occupied() {
                for (digit, coefficient) in digits.iter_mut().zip(coefficients) {
                    one_at_a_time();
                    *digit = *digit | coefficient.0[plane] & walk.planes[plane];
                }
            }
            *bit = walk.state.bit_for(digits);
            walk.step(bit);
        }
    }
}

vectorised! {
    /// Fills transposed coefficients, which must be zeros, from `code`.
    pub(super) fn read(present: &Slice, code: &[Slice], coefficients: &mut [Matrix; 4]) -> () {
        let mut walk = Walk::new(*present);
        for bit in code {
            walk.deposit(&walk.state.digits_from(*bit), coefficients);
            walk.step(bit);
        }
        // If the bits run out before a promised 1, it goes to the first that may have it.
        walk.deposit(&walk.state.search, coefficients);
    }
}

struct Walk {
    state: State,
    /// A quad that has passed the last is in none, and its other bits mean nothing.
    planes: [Slice; PLANES as usize],
    /// Quads keep close together, so most planes are empty and need no work.
    lowest: usize,
    end: usize,
}

/// What the next bit is.
#[derive(Clone, Copy)]
struct State {
    /// Whether this coefficient or a later one has a 1.
    test: [Slice; 3],
    /// This coefficient's digit, when it or a later one has a 1.
    search: [Slice; 3],
    /// This coefficient's digit, when so many are live. With three, the test of the last is its
    /// digit, so that is no different from four.
    one_live: [Slice; 1],
    two_live: [Slice; 2],
    all_live: [Slice; 4],
}

impl Walk {
    #[inline(always)]
    fn new(present: Slice) -> Self {
        let (none, top) = (Slice::NONE, PLANES as usize - 1);
        let mut planes = [none; PLANES as usize];
        planes[top] = present;
        let state = State {
            test: [present, none, none],
            search: [none; 3],
            one_live: [none],
            two_live: [none; 2],
            all_live: [none; 4],
        };
        Self { state, planes, lowest: top, end: top + 1 }
    }

    #[inline(always)]
    fn occupied(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        (self.lowest..self.end.min(self.planes.len())).inspect(|_| one_at_a_time())
    }

    #[inline(always)]
    fn deposit(&self, digits: &[Slice], coefficients: &mut [Matrix; 4]) {
        for plane in self.occupied() {
            for (&digit, coefficient) in digits.iter().zip(&mut *coefficients) {
                one_at_a_time();
                coefficient.0[plane] = coefficient.0[plane] | digit & self.planes[plane];
            }
        }
    }

    #[inline(always)]
    fn step(&mut self, bit: &Slice) {
        let descending = self.state.step(*bit);
        let mut arriving = Slice::NONE;
        for plane in self.occupied().rev() {
            let here = self.planes[plane];
            (self.planes[plane], arriving) = (here & !descending | arriving, here & descending);
        }
        if self.lowest > 0 && !arriving.is_empty() {
            self.lowest -= 1;
            self.planes[self.lowest] = arriving;
        }
        if self.end > self.lowest && self.planes[self.end - 1].is_empty() {
            self.end -= 1;
        }
    }
}

impl State {
    #[inline(always)]
    fn bit_for(&self, [w, x, y, z]: [Slice; 4]) -> Slice {
        let (sends, test) = (self.sends(), self.test);
        let digit = w & sends[0] | x & sends[1] | y & sends[2] | z & sends[3];
        digit | (w | x | y | z) & test[0] | (x | y | z) & test[1] | (y | z) & test[2]
    }

    #[inline(always)]
    fn digits_from(&self, bit: Slice) -> [Slice; 4] {
        let (sends, implied) = (self.sends(), self.search[2] & !bit);
        [sends[0] & bit, sends[1] & bit, sends[2] & bit, sends[3] & bit | implied]
    }

    /// For each coefficient, the quads whose next bit is its digit.
    #[inline(always)]
    fn sends(&self) -> [Slice; 4] {
        let Self { search, one_live, two_live, all_live, .. } = *self;
        [
            search[0] | one_live[0] | two_live[0] | all_live[0],
            search[1] | two_live[1] | all_live[1],
            search[2] | all_live[2],
            all_live[3],
        ]
    }

    /// Returns the quads for which the bit ends a plane.
    #[inline(always)]
    fn step(&mut self, one: Slice) -> Slice {
        let Self { test, search, one_live, two_live, all_live } = *self;
        let zero = !one;
        *self = Self {
            test: [test[0] & zero, search[0] & one | one_live[0], search[1] & one | two_live[1]],
            search: [
                test[0] & one,
                test[1] & one | search[0] & zero,
                test[2] & one | search[1] & zero,
            ],
            one_live: [test[1] & zero],
            two_live: [test[2] & zero, two_live[0]],
            all_live: [
                search[2] & zero | all_live[3],
                all_live[0],
                all_live[1],
                search[2] & one | all_live[2],
            ],
        };
        self.test[0] | self.one_live[0] | self.two_live[0] | self.all_live[0]
    }
}
