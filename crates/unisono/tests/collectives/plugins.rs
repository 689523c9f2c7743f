pub(crate) fn plugin(name: &str) -> Option<std::path::PathBuf> { Some(format!("/tmp/plugins/libunisono_island_{name}.so").into()) }
