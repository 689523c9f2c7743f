//! Hosts with a network of their own, so that tests can use any port and reach nothing else.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

use crate::common::finish;
use crate::skip;

/// The hosts' addresses, which are their names too, so that no resolver is needed.
pub(crate) const FIRST: &str = "10.0.0.1";
pub(crate) const SECOND: &str = "10.0.0.2";

pub(crate) struct Host {
    /// Keeps the namespaces until its input closes.
    keeper: Child,
    directory: TempDir,
}

impl Host {
    /// A host with nothing but loopback.
    pub(crate) fn alone() -> Option<Self> {
        Self::named("localhost")
    }

    /// Two hosts with a cable between them. They share the file system.
    pub(crate) fn pair() -> Option<[Self; 2]> {
        let first = Self::named(FIRST)?;
        let mut unshare = first.enter();
        unshare.arg("unshare");
        let second = Self::start(unshare, SECOND)?;
        let peer = second.keeper.id();
        first.configure(&format!("ip link add name eth0 type veth peer name eth0 netns {peer}"));
        for (host, address) in [(&first, FIRST), (&second, SECOND)] {
            host.configure(&format!("ip address add {address}/24 dev eth0 && ip link set eth0 up"));
        }
        Some([first, second])
    }

    fn named(name: &str) -> Option<Self> {
        let mut unshare = Command::new("unshare");
        unshare.arg("--map-root-user");
        Self::start(unshare, name)
    }

    fn start(mut unshare: Command, name: &str) -> Option<Self> {
        let script = format!("hostname {name} && ip link set lo up && echo && exec cat");
        unshare.args(["--net", "--uts", "sh", "-c", &script]).env("PATH", path_with_sbin());
        let started = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let host = started.ok().map(|keeper| Self { keeper, directory: TempDir::new().unwrap() });
        let ready = |mut host: Self| {
            host.keeper.stdout.take()?.read_exact(&mut [0]).is_ok().then_some(host)
        };
        host.and_then(ready).or_else(|| skip("it needs iproute2, and `unshare -rn` to be allowed"))
    }

    fn enter(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--target={}", self.keeper.id()));
        command.args(["--user", "--preserve-credentials", "--net", "--uts"]);
        command
    }

    fn configure(&self, script: &str) {
        finish(self.command("sh").args(["-c", script]).spawn()).succeeded();
    }

    /// Runs `program` on this host, for a bounded time and without this process's variables.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.enter();
        command.args(["timeout", "--kill-after=10", "180"]).arg(program);
        command.env_clear().env("PATH", path_with_sbin()).env("UNISONO_TIMEOUT", "60s");
        command.env("HOME", self.directory()).env("TMPDIR", self.directory());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// A stand-in for `ssh`, which leads from the other host to this one whatever it is asked for.
    pub(crate) fn remote_shell(&self) -> PathBuf {
        let (path, keeper) = (self.directory().join("remote"), self.keeper.id());
        let directory = self.directory().display();
        let script = format!(
            "#!/bin/sh\nwhile [ \"${{1#-}}\" != \"$1\" ]; do shift; done; shift\n\
             TMPDIR={directory} exec nsenter --target={keeper} --net --uts sh -c \"$*\"\n"
        );
        // A file that this process wrote could still be open in another test's child, and not run.
        fs::write(path.with_extension("txt"), script).unwrap();
        let mut install = self.command("install");
        finish(install.arg(path.with_extension("txt")).arg(&path).spawn()).succeeded();
        path
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // This closes its input first.
        self.keeper.wait().unwrap();
    }
}

fn path_with_sbin() -> String {
    format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default())
}
