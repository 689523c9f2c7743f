//! NCCL's XML. `dump.xml` is an invented machine, in the form of NCCL's dumps.

use unisono_schedule::{Kind, Topology};

use crate::files::load;
use crate::{count, label, link, notes, saved_and_simulated};

pub(crate) const DUMP: &str = include_str!("dump.xml");

fn import(text: &str) -> Topology {
    let topology = load(text.as_bytes()).unwrap();
    saved_and_simulated(&topology);
    topology
}

/// A `<cpu>` with a GPU of generation `sm` on bus 1, 2, … for each of `links`.
fn cpu(host: &str, sm: u32, links: &[&str]) -> String {
    let gpus = (1..).zip(links).map(|(bus, links)| {
        format!(r#"<pci busid="0000:0{bus}:00.0"><gpu sm="{sm}">{links}</gpu></pci>"#)
    });
    format!(r#"<cpu host_hash="{host}" numaid="0">{}</cpu>"#, gpus.collect::<String>())
}

#[test]
fn a_dump_gives_ranks_nvlinks_and_ports() {
    let topology = import(DUMP);
    assert_eq!([0, 1].map(|rank| link(&topology, rank, "nvswitch")), ["~450 18 x NVLink"; 2]);
    assert_eq!(link(&topology, 0, "numa 1"), "~15.75 PCIe 3.0 x16");
    assert_eq!(link(&topology, 1, "pci 0000:10:00.0"), "63.02 PCIe 5.0 x16");
    assert_eq!(link(&topology, "nic 0000:13:00.0", "pci 0000:10:00.0"), "15.75 PCIe 4.0 x8");
    assert_eq!(link(&topology, "nic 0000:13:00.0", "port mlx5_0"), "25 200 Gbit/s");
    assert_eq!(link(&topology, "nic 0000:13:00.0", "port mlx5_0:2"), "12.5 100 Gbit/s");
    assert_eq!(link(&topology, "numa 0", "port eth0"), "~1.25 10 Gbit/s");
    assert_eq!(count(&topology, Kind::Port), 3);
    assert_eq!(label(&topology, "numa 1"), "CPUs 32-39");
}

#[test]
fn a_link_between_gpus_is_what_both_ends_report() {
    let to = |bus, count| {
        format!(r#"<nvlink target="0000:0{bus}:00.0" count="{count}" tclass="0x030200"/>"#)
    };
    let to_cpu = r#"<nvlink target="0006:00:00.0" count="3" tclass="0x068001"/>"#;
    let links = [&*(to(2, 2) + &to(3, 1)), &(to(1, 1) + &to(9, 2)), to_cpu];
    let topology = import(&format!("<system>{}</system>", cpu("", 70, &links)));
    assert_eq!([1, 2].map(|peer| link(&topology, 0, peer)), ["~25 1 x NVLink"; 2]);
    assert_eq!(link(&topology, 2, "numa 0"), "~75 3 x NVLink");
    notes(&topology, "NVLinks to 0000:09:00.0 are left out");
}

#[test]
fn hosts_of_an_nvlink_domain_share_only_the_switch() {
    let links = r#"<nvlink target="fffffff:ff:ff.0" count="18" tclass="0x068000"/>
                   <c2c bw="44712" count="5"/>"#;
    let hosts = |links| ["0xa", "0xb"].map(|host| cpu(host, 100, &[links; 2])).concat();
    let topology = import(&format!("<system>{}</system>", hosts(links)));
    assert_eq!(link(&topology, 3, "nvswitch"), "~900 18 x NVLink");
    assert_eq!(link(&topology, 3, "host 1 numa 0"), "223.56 5 x C2C");
    assert_eq!(topology.links().len(), 8);

    let apart = load(format!("<system>{}</system>", hosts("")).as_bytes()).unwrap_err();
    assert_eq!(apart, "line 1: no path joins rank 2 to rank 0");
}

#[test]
fn what_is_left_out_or_changed_is_noted() {
    let additions = r#"</gpu><gpu rank="7"/><pcilink/></pci><pci busid="0000:14:00.0"/>"#;
    let text = DUMP.replacen("</gpu>\n      </pci>", additions, 1).replace("k=\"1\"", "k=\"5\"");
    let topology = import(&text);
    assert_eq!(topology.ranks(), 2);
    notes(&topology, "<pcilink> (first on line 8)");
    notes(&topology, "not marked as GPU, NIC or switch: 0000:14:00.0");
    notes(&topology, "several ranks in the file, but one here: 0000:12:00.0");
    notes(&topology, "numbered anew");
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let deep = "<pci>".repeat(100_000);
    for (old, new, expected) in [
        ("system", "graphs", "line 1: an NCCL topology starts with <system>, not <graphs>"),
        ("</system>", "", "line 27: this is not valid XML"),
        ("</gpu>", "", "line 9: this is not valid XML"),
        ("</gpu>", &deep, "line 8: elements are nested too deeply"),
        ("busid=\"0000:13:00.0\"", "", "line 10: <pci> needs `busid`"),
        ("0000:13:00.0", "13", "line 10: `busid` takes a PCI address such as"),
        ("0000:13:00.0", "0000:12:00.0", "line 10: line 4 has `busid` 0000:12:00.0 too"),
        ("0x020700", "nic", "line 10: `class` takes a hexadecimal number, not \"nic\""),
        ("16.0 GT/s PCIe", "fast", "line 10: `link_speed` takes a PCIe speed such as 16 GT/s"),
        ("h=\"8\"", "h=\"-8\"", "line 10: `link_width` takes a number of lanes"),
        ("200000", "200G", "line 12: `speed` takes a whole number, not \"200G\""),
        ("count=\"18\"", "", "line 22: <nvlink> needs `count`"),
        ("rank=\"0\"", "rank=\"1\"", "line 21: line 5 has `rank` 1 too"),
        ("numaid=\"1\"", "numaid=\"0\"", "line 19: an earlier <cpu> has `numaid` 0 too"),
        ("00ff,", "0-7,", "line 19: `affinity` takes a hexadecimal mask"),
        ("<nic><net", "<gpu/><nic><net", "line 17: <gpu> cannot be inside this <cpu>"),
        (DUMP, "<system><cpu/></system>", "line 1: no <pci> has a GPU's class or a <gpu>"),
    ] {
        let error = load(DUMP.replace(old, new).as_bytes()).unwrap_err();
        assert!(error.starts_with(expected), "for `{old}`: {error}");
    }
}
