//! Checks that every kind of plugin's table must pass. An error is a clause about the plugin.

/// Compares the size and version that a table starts with to those of `Table`, from `header`.
pub fn check_head<Table>([size, version]: [u32; 2], ours: u32, header: &str) -> Result<(), String> {
    if version != ours {
        return Err(format!(
            "it has version {version} of the interface, and Unisono has version {ours}; build it \
             with this release's {header}"
        ));
    }
    match size_of::<Table>() {
        least if (size as usize) < least => {
            Err(format!("its table has {size} bytes, and must have {least}"))
        }
        _ => Ok(()),
    }
}

/// An entry that must not be null.
pub fn entry<T>(entry: Option<T>, name: &str) -> Result<T, String> {
    entry.ok_or_else(|| format!("the entry `{name}` of its table is null"))
}
