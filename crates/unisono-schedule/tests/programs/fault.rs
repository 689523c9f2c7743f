//! What can be wrong with a job's Programs.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Two accesses to one place, at least one a write, of which neither happens before the other.
    Race,
    Deadlock,
    /// A message lacks an end, its ends disagree, or it is used before it is awaited.
    Message,
    /// A Program needs more than its outline reserves, or reaches memory that it may not.
    Trespass,
    /// Data is missing, misread, or not what the collective promises.
    Data,
}

#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) kind: Kind,
    pub(crate) detail: String,
}

pub(crate) type Checked<T = ()> = Result<T, Fault>;

/// Returns a fault of this kind unless the condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($detail:tt)+) => {
        if !$condition {
            return Err($crate::fault::fault!($kind, $($detail)+));
        }
    };
}

macro_rules! fault {
    ($kind:ident, $($detail:tt)+) => {
        $crate::fault::Fault { kind: $crate::fault::Kind::$kind, detail: format!($($detail)+) }
    };
}

pub(crate) use {fault, require};
