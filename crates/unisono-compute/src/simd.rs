//! Which vector instructions this CPU has.

use std::sync::OnceLock;

use unisono_types::named_enum;

named_enum! {
    /// A level of vector instructions. All levels give the same bits.
    pub enum Simd: "SIMD level" {
        /// What every CPU of the architecture has: SSE2 or NEON.
        Portable = "portable",
        /// AVX2 and F16C.
        Avx2 = "avx2",
        /// AVX-512 F, BW, DQ and VL.
        Avx512 = "avx512",
    }
}

impl Simd {
    /// The highest level that this CPU has.
    #[inline]
    pub fn best() -> Self {
        static BEST: OnceLock<Simd> = OnceLock::new();
        *BEST.get_or_init(|| {
            let found = cpu_features();
            let has = |level: &Self| level.added_features().iter().all(|name| found.contains(name));
            Self::ALL.iter().copied().take_while(has).last().unwrap_or(Self::Portable)
        })
    }

    /// Whether this CPU can run it.
    #[inline]
    pub fn is_available(self) -> bool {
        self as u8 <= Self::best() as u8
    }

    /// What it needs beyond the level below.
    const fn added_features(self) -> &'static [&'static str] {
        match self {
            Self::Portable => &[],
            Self::Avx2 => &["avx2", "f16c"],
            Self::Avx512 => &["fma", "avx512f", "avx512bw", "avx512dq", "avx512vl"],
        }
    }
}

/// Defines a function that takes a [`Simd`] before its other arguments, and whose body is compiled
/// for each level. A level that the CPU lacks is taken as the portable one.
#[macro_export]
macro_rules! vectorised {
    ($(#[$meta:meta])* $vis:vis fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        $(#[$meta])*
        $vis fn $name(simd: $crate::Simd, $($argument: $type),*) -> $result {
            #[inline(always)]
            fn portable($($argument: $type),*) -> $result $body
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,f16c")]
            fn avx2($($argument: $type),*) -> $result {
                portable($($argument),*)
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
            fn avx512($($argument: $type),*) -> $result {
                portable($($argument),*)
            }
            match simd {
                // SAFETY: the CPU has the instructions.
                #[cfg(target_arch = "x86_64")]
                $crate::Simd::Avx512 if simd.is_available() => unsafe { avx512($($argument),*) },
                // SAFETY: as above.
                #[cfg(target_arch = "x86_64")]
                $crate::Simd::Avx2 if simd.is_available() => unsafe { avx2($($argument),*) },
                _ => portable($($argument),*),
            }
        }
    };
}

/// The features of this CPU that bear on reductions and copies.
pub fn cpu_features() -> Vec<&'static str> {
    macro_rules! detect {
        ($detected:ident: $($name:tt)+) => {
            [$(($name, std::arch::$detected!($name))),+]
        };
    }
    #[cfg(target_arch = "x86_64")]
    let features = detect!(is_x86_feature_detected:
        "sse2" "avx2" "f16c" "fma" "ermsb" "avx512f" "avx512bw" "avx512dq" "avx512vl");
    #[cfg(target_arch = "aarch64")]
    let features = detect!(is_aarch64_feature_detected: "neon" "fp16" "bf16" "sve" "sve2");
    features.into_iter().filter_map(|(name, found)| found.then_some(name)).collect()
}

/// Whether AMD made this CPU, whose caches and string instructions behave in their own way.
#[inline]
pub fn is_amd() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
