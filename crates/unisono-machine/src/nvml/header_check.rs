//! Checks our declarations against `nvml.h`, by having the C compiler compare them.

use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::abi::{CONSTANTS, FieldValue, Functions, PciInfo};

/// The header from PyPI's `nvidia-nvml-dev` in the checkout's `.venv`, or from a CUDA toolkit.
fn header() -> Option<PathBuf> {
    let libraries = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.venv/lib");
    let pythons = libraries.read_dir().into_iter().flatten().flatten();
    let wheels = pythons.map(|python| python.path().join("site-packages/nvidia/cu13"));
    let roots = wheels.chain(["/usr/local/cuda".into()]);
    roots.map(|root| root.join("include/nvml.h")).find(|header| header.exists())
}

/// The C type that a Rust one stands for. GCC takes an enumeration without negatives as unsigned.
fn c_type(rust: &str) -> String {
    if let Some(pointee) = rust.strip_prefix("*mut ") {
        return format!("{} *", c_type(pointee));
    }
    match rust {
        "c_int" => "int",
        "c_uint" | "Status" => "unsigned",
        "c_char" => "char",
        "*const c_char" => "const char *",
        "Handle" => "nvmlDevice_t",
        "PciInfo" => "nvmlPciInfo_t",
        "FieldValue" => "nvmlFieldValue_t",
        other => panic!("no C type for {other}"),
    }
    .into()
}

fn signature(&(name, result, parameters): &(&str, &str, &[&str])) -> String {
    let parameters: Vec<_> = parameters.iter().map(|rust| c_type(rust)).collect();
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    format!("__builtin_types_compatible_p(__typeof__({name}), {}({parameters}))", c_type(result))
}

#[test]
fn declarations_match_the_header() {
    let Some(header) = header() else {
        return unisono_stand_ins::skip(
            "there is no nvml.h: `.venv/bin/pip install nvidia-nvml-dev`",
        );
    };
    let layouts = [
        ("sizeof(nvmlPciInfo_t)", size_of::<PciInfo>()),
        ("offsetof(nvmlPciInfo_t, domain)", offset_of!(PciInfo, domain)),
        ("offsetof(nvmlPciInfo_t, bus)", offset_of!(PciInfo, bus)),
        ("offsetof(nvmlPciInfo_t, device)", offset_of!(PciInfo, device)),
        ("offsetof(nvmlPciInfo_t, pciDeviceId)", offset_of!(PciInfo, identifiers)),
        ("offsetof(nvmlPciInfo_t, busId)", offset_of!(PciInfo, bus_id)),
        ("sizeof(nvmlFieldValue_t)", size_of::<FieldValue>()),
        ("offsetof(nvmlFieldValue_t, fieldId)", offset_of!(FieldValue, field)),
        ("offsetof(nvmlFieldValue_t, scopeId)", offset_of!(FieldValue, scope)),
        ("offsetof(nvmlFieldValue_t, valueType)", offset_of!(FieldValue, value_type)),
        ("offsetof(nvmlFieldValue_t, nvmlReturn)", offset_of!(FieldValue, status)),
        ("offsetof(nvmlFieldValue_t, value)", offset_of!(FieldValue, value)),
    ];
    let conditions = (layouts.iter().map(|(expression, value)| format!("{expression} == {value}")))
        .chain(CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}")))
        .chain(Functions::SIGNATURES.iter().map(signature));
    let assertions: String =
        conditions.map(|holds| format!("_Static_assert({holds}, \"{holds}\");\n")).collect();

    let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&source, assertions).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-include", "stddef.h", "-include"]).arg(header);
    let checked = compiler.arg(source.path()).output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
}
