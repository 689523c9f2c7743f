//! NCCL's environment variables, as our settings. Our own take precedence.

use std::ffi::c_int;

use unisono_device::{Device, Platform};
use unisono_observe::log;
use unisono_runtime::{Settings, UniqueId};

use crate::logging::logs_errors;
use crate::status::{Failure, Outcome};

/// NCCL's names, each with our nearest, where one is nearer than the automatic choice.
type Nearest = &'static [(&'static str, Option<&'static str>)];

const ALGORITHMS: Nearest = &[
    ("ring", Some("ring")),
    ("tree", Some("tree")),
    ("pat", Some("halving-doubling")),
    ("collnet", None),
    ("collnetchain", None),
    ("collnetdirect", None),
    ("nvls", None),
    ("nvlstree", None),
];
const PROTOCOLS: Nearest =
    &[("ll", Some("packets")), ("ll128", Some("packets")), ("simple", Some("bulk"))];

pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// The settings of a communicator whose configuration allows `max_blocks`.
pub(crate) fn settings(max_blocks: Option<c_int>) -> Outcome<Settings> {
    logs_errors();
    let blocks = [number("NCCL_MAX_CTAS")?, number("NCCL_MAX_NCHANNELS")?].into_iter().flatten();
    let blocks = blocks.filter(|&blocks| blocks > 0).min().or(max_blocks);
    let choice =
        |name, nearest| variable(name).map(|text| choose(name, &text, nearest)).transpose();
    let mut settings = Settings::default();
    for (theirs, ours, value) in [
        ("NCCL_SOCKET_IFNAME", "interface", variable("NCCL_SOCKET_IFNAME")),
        ("NCCL_HOSTID", "host_id", variable("NCCL_HOSTID")),
        ("NCCL_MAX_CTAS", "gpu_blocks", blocks.map(|blocks| blocks.to_string())),
        ("NCCL_ALGO", "algorithm", choice("NCCL_ALGO", ALGORITHMS)?.map(Into::into)),
        ("NCCL_PROTO", "protocol", choice("NCCL_PROTO", PROTOCOLS)?.map(Into::into)),
    ] {
        if let Some(value) = value {
            settings.set(ours, &value).map_err(|cause| {
                Failure::usage(format_args!("{theirs}, which stands for {cause}"))
            })?;
            log!(Settings, Info, "{theirs} sets {ours} to {value}");
        }
    }
    Ok(settings.overridden_by_env()?)
}

/// Our one choice for a list such as `ring,tree`, `^ll128` or `ring;allreduce:tree`. We have one for
/// all collectives, so that of all-reduce wins.
fn choose(name: &str, text: &str, nearest: Nearest) -> Outcome<&'static str> {
    let (mut general, mut for_all_reduce) = ("auto", None);
    for entry in text.to_lowercase().split(';').filter(|entry| !entry.trim().is_empty()) {
        let (function, list) = entry.split_once(':').unwrap_or(("", entry));
        let (list, excludes) =
            list.trim().strip_prefix('^').map_or((list, false), |rest| (rest, true));
        let named: Vec<_> = list.split(',').map(str::trim).collect();
        if let Some(unknown) =
            named.iter().find(|&name| nearest.iter().all(|(known, _)| known != name))
        {
            let known: Vec<_> = nearest.iter().map(|&(known, _)| known).collect();
            return Err(Failure::usage(format_args!(
                "{name} has `{unknown}`; choose from {}",
                known.join(", ")
            )));
        }
        let mut allowed =
            nearest.iter().filter(|(known, _)| named.contains(known) != excludes).map(|it| it.1);
        let first = allowed.next().flatten();
        let only = first.filter(|_| allowed.all(|other| other == first)).unwrap_or("auto");
        match function.trim() {
            "" => general = only,
            "allreduce" => for_all_reduce = Some(only),
            _ => {}
        }
    }
    Ok(for_all_reduce.unwrap_or(general))
}

fn number(name: &str) -> Outcome<Option<c_int>> {
    let parse = |text: String| {
        text.strip_prefix("0x")
            .map_or(text.parse(), |digits| c_int::from_str_radix(digits, 16))
            .map_err(|_| Failure::usage(format_args!("{name} is `{text}`, which is not a number")))
    };
    variable(name).map(parse).transpose()
}

pub(crate) fn is_blocking() -> Outcome<Option<bool>> {
    Ok(number("NCCL_COMM_BLOCKING")?.map(|blocking| blocking != 0))
}

/// A fresh id, unless one is agreed on.
pub(crate) fn unique_id() -> Outcome<UniqueId> {
    agreed_id()?.map_or_else(|| Ok(UniqueId::with_settings(&settings(None)?)?), Ok)
}

/// That of the address at which `NCCL_COMM_ID` has rank 0 listen.
pub(crate) fn agreed_id() -> Outcome<Option<UniqueId>> {
    let id = variable("NCCL_COMM_ID").map(|address| UniqueId::at(&address)).transpose();
    id.map_err(|cause| Failure::argument(format_args!("NCCL_COMM_ID: {cause}")))
}

pub(crate) fn demands_cpu() -> bool {
    variable("UNISONO_DEVICE").is_some_and(|text| text.eq_ignore_ascii_case("cpu"))
}

/// Whether communicators take the pointers of a runtime that is not NVIDIA's.
pub(crate) fn names_other_vendor() -> bool {
    let platform = |text: String| text.split(':').next()?.parse().ok();
    !demands_cpu()
        && variable("UNISONO_ACCELERATOR")
            .and_then(platform)
            .is_some_and(|it: Platform| it != Platform::Cuda)
}

/// Whether communicators and memory are on GPUs unless the call says otherwise.
pub(crate) fn prefers_gpus() -> Outcome<bool> {
    logs_errors();
    match variable("UNISONO_DEVICE").map(|text| text.to_lowercase()).as_deref() {
        Some("cpu") => Ok(false),
        _ if names_other_vendor() => Ok(false),
        Some("gpu") => Ok(true),
        None | Some("auto") => {
            let count = Device::count()
                .inspect_err(|cause| log!(Gpu, Info, "taking host pointers: {cause}"));
            Ok(count.is_ok_and(|count| count > 0))
        }
        Some(other) => Err(Failure::usage(format_args!(
            "UNISONO_DEVICE is `{other}`; choose from auto, cpu, gpu"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_forces_a_choice_only_if_it_leaves_one() {
        for (text, nearest, expected) in [
            ("Ring", ALGORITHMS, "ring"),
            ("ring, tree", ALGORITHMS, "auto"),
            ("^NVLS", ALGORITHMS, "auto"),
            ("NVLS", ALGORITHMS, "auto"),
            ("allreduce:tree;ring;broadcast:pat", ALGORITHMS, "tree"),
            ("broadcast:ring", ALGORITHMS, "auto"),
            ("LL,LL128", PROTOCOLS, "packets"),
            ("^LL128", PROTOCOLS, "auto"),
            ("^LL,LL128", PROTOCOLS, "bulk"),
        ] {
            assert_eq!(choose("X", text, nearest).unwrap(), expected, "{text}");
        }
        let message = choose("NCCL_ALGO", "rung", ALGORITHMS).unwrap_err().to_string();
        assert!(message.contains("NCCL_ALGO has `rung`; choose from ring"), "{message}");
    }
}
