//! The binding against NVIDIA's own header and library, neither of which needs a GPU.

use std::process::Command;

use super::*;

/// The installed NCCL, unless there is none.
fn real() -> Option<Nccl> {
    match load(Label { title: "NCCL", setting: "a path".into() }, &NCCL, None) {
        Ok(nccl) => Some(nccl),
        Err(reason) => {
            assert!(std::env::var_os("CI").is_none(), "{reason}");
            eprintln!("skipped: {reason}");
            None
        }
    }
}

/// The C type that a parameter of our table stands for.
fn c_type(name: &str, rust: &str) -> &'static str {
    match (name, rust.starts_with('*')) {
        ("comm", true) => "ncclComm_t *",
        ("comm", false) => "ncclComm_t",
        ("id", true) => "ncclUniqueId *",
        ("id", false) => "ncclUniqueId",
        ("status", true) => "ncclResult_t *",
        ("version", true) => "int *",
        ("input", false) => "const void *",
        ("output", false) => "void *",
        ("count", false) => "size_t",
        ("ty", false) => "ncclDataType_t",
        ("op", false) => "ncclRedOp_t",
        ("stream", false) => "cudaStream_t",
        _ if rust == "c_int" => "int",
        _ => panic!("what is {name}: {rust}?"),
    }
}

fn conditions(nccl: &Nccl) -> Vec<String> {
    let types = "Int8 Uint8 Int32 Uint32 Int64 Uint64 Float16 Float32 Float64 Bfloat16 \
        Float8e4m3 Float8e5m2";
    let types = types.split(' ').zip(DataType::ALL.iter().map(|&ty| type_code(ty)));
    let operators = Operator::ALL.iter().map(|&operator| operator_code(operator));
    let operators = "Sum Prod Max Min Avg".split(' ').zip(operators);
    let constants = types.chain(operators).chain([("InProgress", Some(IN_PROGRESS))]);
    let mut conditions: Vec<_> =
        constants.map(|(name, code)| format!("nccl{name} == {}", code.unwrap())).collect();

    let [major, minor, patch] = nccl.version().unwrap();
    conditions.extend([
        format!("NCCL_MAJOR == {major} && NCCL_MINOR == {minor} && NCCL_PATCH == {patch}"),
        format!("NCCL_VERSION(2, 10, 0) == {AVERAGE_AND_BF16_SINCE}"),
        format!("NCCL_VERSION(2, 24, 0) == {FP8_SINCE}"),
        format!("sizeof(ncclUniqueId) == {}", size_of::<UniqueId>()),
    ]);
    for (name, parameters) in
        Api::SIGNATURES.iter().filter(|(name, _)| nccl.file().has(&format!("nccl{name}")))
    {
        let types: Vec<_> = parameters.iter().map(|(name, rust)| c_type(name, rust)).collect();
        for (c_type, (_, rust)) in types.iter().zip(*parameters) {
            let bytes = match *rust {
                "c_int" => size_of::<c_int>(),
                "UniqueId" => size_of::<UniqueId>(),
                _ => size_of::<usize>(),
            };
            conditions.push(format!("sizeof({c_type}) == {bytes}"));
        }
        let ours = format!("ncclResult_t({})", types.join(", "));
        conditions.push(format!("__builtin_types_compatible_p(typeof(nccl{name}), {ours})"));
    }
    conditions
}

#[test]
fn declarations_match_the_header() {
    let Some(nccl) = real() else { return };
    let beside = |folder| nccl.file().path.with_file_name(folder);
    let folders = ["../include", "../../cu13/include"].map(beside);
    if !folders[0].join("nccl.h").exists() || !folders[1].join("nv/target").exists() {
        assert!(std::env::var_os("CI").is_none(), "no headers in {folders:?}");
        return eprintln!("skipped: no headers in {folders:?}");
    }
    let checks =
        conditions(&nccl).into_iter().map(|it| format!("_Static_assert({it}, \"{it}\");\n"));
    let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&source, format!("#include <nccl.h>\n{}", checks.collect::<String>())).unwrap();
    let compiled = Command::new("cc")
        .args(["-std=gnu11", "-fsyntax-only"])
        .args(folders.iter().map(|folder| format!("-I{}", folder.display())))
        .arg(source.path())
        .output()
        .unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
}

#[test]
fn the_real_library_explains_its_codes() {
    let Some(nccl) = real() else { return };
    // SAFETY: it checks the pointer.
    let error = Error::from(unsafe { nccl.api.GetVersion(std::ptr::null_mut()) }.unwrap_err());
    let message = error.to_string();
    assert!(message.contains("ncclGetVersion failed with code 4 (invalid argument"), "{message}");
    let has_all = nccl.api.AlltoAll.is_some() && nccl.api.CommRevoke.is_some();
    assert_eq!(has_all, nccl.version >= 2_28_07);
}
