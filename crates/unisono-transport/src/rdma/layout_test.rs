//! Has the C compiler check our declarations against `infiniband/verbs.h`.

use std::io::Write;
use std::process::{Command, Stdio};

use super::verbs::{CONSTANTS, layouts};

/// The compiler's complaints, if it has any.
fn compile(assertions: &str) -> Result<(), String> {
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut compiler = compiler.spawn().map_err(|cause| cause.to_string())?;
    let source = format!("#include <infiniband/verbs.h>\n{assertions}");
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn the_declarations_match_the_header() {
    if let Err(cause) = compile("") {
        assert!(!std::env::var("CI").is_ok_and(|value| value == "true"), "{cause}");
        return eprintln!(
            "skipping the check of verbs' layouts: it needs libibverbs-dev ({cause})"
        );
    }
    let constants = CONSTANTS.iter().map(|&(name, value)| (format!("IBV_{name}"), value as usize));
    let facts = layouts().into_iter().chain(constants);
    let assertion = |(what, value)| format!("_Static_assert({what} == {value}, \"{what}\");\n");
    compile(&facts.map(assertion).collect::<String>()).unwrap_or_else(|wrong| panic!("{wrong}"));
    assert!(compile(&assertion(("sizeof(struct ibv_wc)".into(), 1))).is_err());
}
