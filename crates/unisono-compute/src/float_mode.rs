//! Shields arithmetic from the calling thread's floating-point mode.
//!
//! `torch.set_flush_denormal` and libraries built with `-ffast-math` make a thread flush subnormals
//! to zero, and one such rank would compute other bits than its peers.

use std::arch::asm;

/// Keeps subnormals and rounds to nearest until it is dropped.
///
/// The compiler may move arithmetic across the switch, so guard only calls that it cannot inline.
pub struct StandardFloatMode {
    callers: Control,
}

impl StandardFloatMode {
    /// Switches the mode, unless it is the standard one already.
    #[inline]
    pub fn enter() -> Option<Self> {
        let callers = read();
        (callers & MODE_BITS != STANDARD).then(|| {
            write(callers & !MODE_BITS | STANDARD);
            Self { callers }
        })
    }
}

impl Drop for StandardFloatMode {
    #[inline]
    fn drop(&mut self) {
        write(self.callers);
    }
}

use register::{Control, MODE_BITS, STANDARD, read, write};

#[cfg(target_arch = "x86_64")]
mod register {
    use super::asm;

    /// MXCSR.
    pub(super) type Control = u32;
    /// Flush-to-zero, rounding, the exception masks and denormals-are-zero.
    pub(super) const MODE_BITS: Control = 0xFFC0;
    pub(super) const STANDARD: Control = 0x1F80;

    #[inline]
    pub(super) fn read() -> Control {
        let mut control = 0;
        // SAFETY: it writes the four bytes of `control` and nothing else.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut control, options(nostack)) };
        control
    }

    #[inline]
    pub(super) fn write(control: Control) {
        // SAFETY: the mode is either the one Rust assumes or the one the caller came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const control, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use super::asm;

    /// FPCR.
    pub(super) type Control = u64;
    /// Flush-to-zero, rounding, the trap enables and the alternative handling of subnormals.
    pub(super) const MODE_BITS: Control = 0x01C0_9F03;
    pub(super) const STANDARD: Control = 0;

    #[inline]
    pub(super) fn read() -> Control {
        let control;
        // SAFETY: reading the register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) control, options(nomem, nostack)) };
        control
    }

    #[inline]
    pub(super) fn write(control: Control) {
        // SAFETY: the mode is either the one Rust assumes or the one the caller came with.
        unsafe { asm!("msr fpcr, {}", in(reg) control, options(nostack)) };
    }
}
