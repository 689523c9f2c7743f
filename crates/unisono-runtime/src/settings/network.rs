//! The settings for traffic between hosts.

use std::time::Duration;

use unisono_types::{Error, Result};

use super::{Setter, any_text, or_auto, parse_timeout};

pub(super) const SETTERS: &[(&str, Setter)] = &[
    ("liveness-timeout", |it, text| parse_liveness(text).map(|value| it.network.liveness = value)),
    ("interface", |it, text| {
        or_auto(text, str::parse).map(|value| it.network.interfaces = value.unwrap_or_default())
    }),
    ("ports", |it, text| {
        or_auto(text, str::parse).map(|value| it.network.ports = value.unwrap_or_default())
    }),
    ("link-speeds", |it, text| {
        or_auto(text, str::parse).map(|value| it.network.speeds = value.unwrap_or_default())
    }),
    ("tcp-streams", |it, text| or_auto(text, parse_streams).map(|value| it.tcp_streams = value)),
    ("rdma", |it, text| {
        it.network.rdma.is_off = text.eq_ignore_ascii_case("off");
        or_auto(text, str::parse).map(|value| it.network.rdma.devices = value.unwrap_or_default())
    }),
    ("rdma-gid", |it, text| or_auto(text, parse_byte).map(|value| it.network.rdma.gid = value)),
    ("rdma-traffic-class", |it, text| {
        parse_byte(text).map(|value| it.network.rdma.traffic_class = value)
    }),
    ("rdma-gpu", |it, text| text.parse().map(|value| it.network.rdma.gpu = value)),
    ("net-plugin", |it, text| any_text(text).map(|value| it.network.plugin = value)),
    ("host-id", |it, text| {
        any_text(text).map(|value| it.network.host_id = value.unwrap_or_default())
    }),
];

fn parse_liveness(text: &str) -> Result<Duration> {
    const SHORTEST: Duration = Duration::from_millis(100);
    let too_short = || {
        Error::invalid_argument(format!(
            "`{text}` is under {SHORTEST:?}, which a healthy rank can miss"
        ))
    };
    Some(parse_timeout(text)?).filter(|&time| time >= SHORTEST).ok_or_else(too_short)
}

fn parse_streams(text: &str) -> Result<u8> {
    let streams = text.parse().ok().filter(|streams| (1..=16).contains(streams));
    streams
        .ok_or_else(|| Error::invalid_argument(format!("`{text}` should be a number from 1 to 16")))
}

fn parse_byte(text: &str) -> Result<u8> {
    text.parse()
        .map_err(|_| Error::invalid_argument(format!("`{text}` should be a number from 0 to 255")))
}
