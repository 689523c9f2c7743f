//! Puts a GPU source together.

use super::ROW_LEN;

/// A team of lanes takes at least so many rows at once, each with a load of its own in flight.
const LEAST_STRIP_ROWS: usize = 8;

/// The value of a constant in a GPU source.
#[derive(Clone, Copy)]
pub(crate) enum Constant {
    Flag(bool),
    Count(usize),
    Number(f32),
}

/// The constants, the shared headers and then `body`. A team can transform `width` values.
pub(crate) fn gpu_source(width: usize, constants: &[(&str, Constant)], body: &str) -> String {
    let strip_rows = ("STRIP_ROWS", Constant::Count(LEAST_STRIP_ROWS.max(width / ROW_LEN)));
    let define = |&(name, constant): &(&str, Constant)| match constant {
        Constant::Flag(flag) => format!("constexpr bool {name} = {flag};\n"),
        Constant::Count(count) => format!("constexpr u32 {name} = {count};\n"),
        // Rust writes as many digits as give the same `f32` back.
        Constant::Number(number) => format!("constexpr float {name} = {number:e}f;\n"),
    };
    let definitions: String = constants.iter().chain([&strip_rows]).map(define).collect();
    [&definitions, include_str!("strip.cuh"), include_str!("tiles.cuh"), body].join("\n")
}
