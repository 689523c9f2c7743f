//! The placeholders in a trace's path.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use unisono_types::{Error, Rank, Result};

/// Replaces `%h`, `%p`, `%r` and `%%` with the host, the pid, the rank and `%`.
pub(super) fn expand(pattern: &Path, host: &str, pid: u32, rank: Rank) -> Result<PathBuf> {
    let mut path = Vec::new();
    let mut bytes = pattern.as_os_str().as_bytes().iter();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            path.push(byte);
            continue;
        }
        match bytes.next() {
            Some(b'h') => path.extend(host.bytes()),
            Some(b'p') => path.extend(pid.to_string().bytes()),
            Some(b'r') => path.extend(rank.to_string().bytes()),
            Some(b'%') => path.push(b'%'),
            _ => {
                return Err(Error::invalid_argument(format!(
                    "the trace path `{}` has an unknown placeholder; choose from %h (host), \
                     %p (process), %r (rank) and %%",
                    pattern.display()
                )));
            }
        }
    }
    Ok(OsString::from_vec(path).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_expand_once() {
        let path = expand(Path::new("/t/%h/%p-%r-%%r.json"), "a%p", 41, 7).unwrap();
        assert_eq!(path, Path::new("/t/a%p/41-7-%r.json"));
    }

    #[test]
    fn an_unknown_placeholder_lists_the_choices() {
        for pattern in ["%j.json", "trace%"] {
            let message = expand(Path::new(pattern), "a", 1, 0).unwrap_err().to_string();
            assert!(message.contains(pattern) && message.contains("%h (host)"), "{message}");
        }
    }
}
