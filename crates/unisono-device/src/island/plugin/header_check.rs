//! Checks our declarations against `unisono_island.h`, by having the C compiler compare them.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use unisono_types::{Collective, DataType, Operator};

use super::abi::*;

const HEADER: &str = include_str!("../../../../../plugins/include/unisono_island.h");

/// C conditions on a struct's size, and on each member's place and size.
macro_rules! layout {
    ($ours:ty = $theirs:literal { $($field:ident),* }) => {{
        let mut conditions = vec![format!("sizeof({}) == {}", $theirs, size_of::<$ours>())];
        $(
            let member = stringify!($field).replace("data_type", "type").replace("operator", "op");
            let (offset, size) = (offset_of!($ours, $field), size_of_field(|it: &$ours| &it.$field));
            conditions.push(format!("offsetof({}, {member}) == {offset}", $theirs));
            conditions.push(format!("sizeof((({} *)0)->{member}) == {size}", $theirs));
        )*
        conditions
    }};
}

fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

fn layouts() -> Vec<String> {
    [
        layout!(ErrorText = "UnisonoIslandError" { text }),
        layout!(Call = "UnisonoIslandCall" {
            collective, data_type, operator, root, count, input, output, reserved
        }),
        layout!(Seat = "UnisonoIslandSeat" { size, member, members, device, context, all_gather }),
        layout!(Table = "UnisonoIslandPlugin" {
            size, version, description, platform, join, offers, perform, check, abort, destroy
        }),
    ]
    .concat()
}

fn constants() -> Vec<(String, i32)> {
    let (reduce, bytes, sum) = (Collective::Reduce, DataType::U8, Operator::Sum);
    let collectives =
        Collective::ALL.iter().map(|&it| (it.to_string(), numbers(it, bytes, sum).unwrap()[0]));
    let types =
        DataType::ALL.iter().map(|&it| (it.to_string(), numbers(reduce, it, sum).unwrap()[1]));
    let operators = Operator::ALL.iter().filter_map(|&it| {
        let prefix = if it.accepts(DataType::F32) { "" } else { "bit-" };
        Some((format!("{prefix}{it}"), numbers(reduce, bytes, it)?[2]))
    });
    let others = [
        ("version", VERSION as i32),
        ("ok", OK),
        ("failed", FAILED),
        ("unsupported", UNSUPPORTED),
        ("peer-lost", PEER_LOST),
        ("aborted", ABORTED),
    ];
    let others = others.map(|(name, value)| (name.to_owned(), value));
    let all = collectives.chain(types).chain(operators).chain(others);
    all.map(|(name, value)| (name.to_uppercase().replace('-', "_"), value)).collect()
}

#[test]
fn declarations_match_the_header() {
    let constants = constants();
    let declared = HEADER.lines().filter(|line| line.starts_with("  UNISONO_ISLAND_")).count();
    assert_eq!(constants.len(), declared + 1, "the version is the one that is no enumerator");

    let constants = constants.iter().map(|(name, it)| format!("UNISONO_ISLAND_{name} == {it}"));
    let conditions = constants.chain(layouts()).chain([format!("sizeof({ENTRY}())")]);
    let checks: String =
        conditions.map(|it| format!("_Static_assert({it}, \"{it}\");\n")).collect();
    let mut compiler = Command::new("cc")
        .args("-std=c11 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -x c -".split(' '))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    write!(compiler.stdin.take().unwrap(), "{HEADER}{checks}").unwrap();
    let compiled = compiler.wait_with_output().unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
}
