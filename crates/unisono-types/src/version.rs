/// Says why a stored file of this `version` cannot be read, in the same words for every format.
pub fn check_version(version: u64, newest: u64) -> Result<(), String> {
    match version {
        0 => Err("the file has format version 0, but versions count from 1".into()),
        _ if version <= newest => Ok(()),
        _ => Err(format!(
            "the file has format version {version}, but this release reads up to version \
             {newest}; upgrade Unisono"
        )),
    }
}
