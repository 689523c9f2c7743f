//! SyCCL's configurations.

use serde_json::{Value, json};
use unisono_machine::{SycclRequest, TopologyFile};
use unisono_schedule::{Kind, Topology};
use unisono_types::Collective;

use crate::files::{examples, load};
use crate::{count, link, notes, saved_and_simulated};

/// Four hosts of eight GPUs and four NICs, under two leaves and a spine.
pub(crate) const CLOS: &str = include_str!("syccl.json");

/// The sample with these values at these JSON pointers.
fn edited(edits: &[(&str, Value)]) -> Vec<u8> {
    let mut file: Value = serde_json::from_str(CLOS).unwrap();
    for (pointer, value) in edits {
        match file.pointer_mut(pointer) {
            Some(place) => *place = value.clone(),
            None => {
                let (parent, key) = pointer.rsplit_once('/').unwrap();
                file.pointer_mut(parent).unwrap()[key] = value.clone();
            }
        }
    }
    file.to_string().into()
}

fn topology(edits: &[(&str, Value)]) -> Topology {
    let topology = load(&edited(edits)).unwrap();
    saved_and_simulated(&topology);
    topology
}

fn request(edits: &[(&str, Value)]) -> SycclRequest {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, edited(edits)).unwrap();
    TopologyFile::load(file.path()).unwrap().syccl.unwrap()
}

/// One host, with only these links.
fn lone_host(gpus: usize, kind: &str, wiring: Value) -> [(&'static str, Value); 3] {
    let hosts = json!({"host_num": 1, "host_gpu_num": gpus, "host_nic_num": 0, "host_links": kind});
    let layers = json!([{"type": "local"}, {"type": "host", "link_spec": "nvlink"}]);
    [("/hosts", hosts), ("/topo", layers), ("/host_links", json!({kind: wiring}))]
}

#[test]
fn a_clos_network_is_wired_as_described() {
    let clos = topology(&[]);
    assert_eq!([Kind::Gpu, Kind::NvSwitch, Kind::Nic].map(|it| count(&clos, it)), [32, 4, 16]);
    assert_eq!(clos.links().len(), 32 + 32 + 16 + 2);
    assert_eq!(link(&clos, 15, "nvswitch 1"), "300");
    assert_eq!([10, 11, 12].map(|rank| link(&clos, rank, "nic 1.1")), ["22.5", "22.5", "none"]);
    assert_eq!(["nic 1.3", "nic 2.0"].map(|nic| link(&clos, nic, "leaf 0")), ["22.5", "none"]);
    assert_eq!(link(&clos, "leaf 1", "spine"), "360");
    let latencies: f64 = clos.links().iter().map(|link| link.latency_us).sum();
    assert_eq!(latencies, 32.0 * 13.5 + 16.0 * 25.5 + 2.0 * 26.5);
    assert!(clos.description().notes.is_empty());
}

#[test]
fn consecutive_nics_share_a_rail() {
    let rails = topology(&[("/topo/3/switch_topo", json!("multirail"))]);
    let nics = ["nic 0.1", "nic 0.2", "nic 3.3"];
    assert_eq!(nics.map(|nic| link(&rails, nic, "rail 1")), ["none", "22.5", "22.5"]);
}

#[test]
fn hosts_may_be_wired_directly() {
    let mesh = topology(&lone_host(3, "nvlink", json!([[1, 1], [0, 2, 0], [1]])));
    assert_eq!([(0, 1), (1, 2), (0, 2)].map(|(a, b)| link(&mesh, a, b)), ["600", "300", "none"]);

    let torus = topology(&lone_host(8, "torus", json!({"dim_num": 3, "per_dim_num": [2, 1, 4]})));
    let neighbours = (0..8).filter(|&rank| link(&torus, 3, rank) == "300");
    assert_eq!((neighbours.collect::<Vec<_>>(), torus.links().len()), (vec![0, 2, 7], 12));

    assert_eq!(topology(&lone_host(4, "nvswitch", json!(null))).links().len(), 4);
    assert_eq!(topology(&lone_host(1, "nvswitch", json!(null))).links().len(), 0);
}

#[test]
fn the_request_has_the_whole_size() {
    let expected = SycclRequest {
        collective: Collective::AllGather,
        bytes: 1 << 30,
        root: 0,
        customize_sketch: false,
        use_sketch_input: false,
        save_sketch: false,
        sketch_path: Some("sketch.json".into()),
        solve_output: Some("result.json".into()),
        limit_num_steps: Some(5),
    };
    assert_eq!(request(&[]), expected);
    let other = request(&[
        ("/coll", json!({"name": "broadcast", "byte": 1e6, "root_sender": 7})),
        ("/sketch/save_sketch", json!(true)),
        ("/prune/limit_num_steps", json!(-1)),
        ("/algo_solve", json!(null)),
    ]);
    let (collective, bytes, root, save_sketch) = (Collective::Broadcast, 1_000_000, 7, true);
    let expected = SycclRequest { solve_output: None, limit_num_steps: None, ..expected };
    assert_eq!(other, SycclRequest { collective, bytes, root, save_sketch, ..expected });
}

#[test]
fn keys_that_do_nothing_are_noted() {
    let noted = topology(&[("/sketch/save_skech", json!(true)), ("/solve_output", json!("a"))]);
    notes(&noted, "`sketch.save_skech` has no effect; did you mean `save_sketch`?");
    notes(&noted, "`solve_output` has no effect.");
}

#[test]
fn faults_are_named_by_their_path() {
    let one = |pointer, value| vec![(pointer, value)];
    let mesh = |rows| lone_host(3, "nvlink", rows).to_vec();
    let torus = |sides| lone_host(8, "torus", sides).to_vec();
    #[rustfmt::skip]
    let cases = [
        (one("/coll/name", json!("all-gather")), "`coll.name`: `all-gather` is unknown; did you mean `allgather`?"),
        (one("/coll/name", json!("reduce")), "`coll.root_receiver`: it must be the root of the reduce, from 0 to 31, not -1"),
        (one("/coll/byte", json!(0)), "`coll.byte`: it must be 1 or more"),
        (one("/coll/byte", json!("1MB")), "`coll.byte`: it must be a whole number of 0 or more, not \"1MB\""),
        (one("/hosts/host_num", json!(0)), "`hosts.host_num`: it must be 1 to"),
        (one("/hosts/host_num", json!(100_000)), "`hosts.host_num`: 100000 hosts of 8 GPUs are over the limit"),
        (one("/hosts/host_num", json!(5)), "`topo[3].switch_num`: the 5 hosts do not divide among 2 leaves"),
        (one("/hosts/host_nic_num", json!(3)), "`hosts.host_nic_num`: the 8 GPUs of a host do not divide among 3 NICs"),
        (one("/hosts/host_links", json!("pcie")), "`hosts.host_links`: `pcie` is unknown; choose from nvswitch"),
        (one("/hosts/host_links", json!("nvlink")), ": `host_links` is missing"),
        (one("/hosts", json!({"host_nun": 1})), "`hosts`: `host_num` is missing; is `host_nun` meant"),
        (one("/topo", json!([])), "`topo`: it has no `host` layer"),
        (one("/topo", json!([{"type": "host", "link_spec": "nvlink"}])), "`hosts.host_num`: no layer of switches joins the 4 hosts"),
        (one("/topo/2/type", json!("switch")), "`topo[2].type`: the layers go"),
        (one("/topo/3/link_spec", json!("netlink_lef")), "`topo[3].link_spec`: `netlink_lef` is unknown; did you mean `netlink_leaf`?"),
        (one("/topo/4/switch_num", json!(0)), "`topo[4].switch_num`: the 2 leaves do not divide among 0 spines"),
        (one("/topo/4/switch_num", json!(2)), "`topo[4].switch_num`: nothing joins the 2 spines"),
        (one("/topo/4/switch_topo", json!("multirail")), "`topo[4].switch_topo`: only the switches next to"),
        (one("/link_spec/nvlink/bw_mbpus", json!(0)), "`link_spec.nvlink.bw_mbpus`: it must be a speed above 0, not 0"),
        (one("/link_spec/link_nic/bw_mbpus", json!(-1.5)), "`link_spec.link_nic.bw_mbpus`: it must be a speed above 0"),
        (one("/link_spec/nvlink/lat_us", json!(-1)), "`link_spec.nvlink.lat_us`: it must be 0 or more"),
        (one("/sketch", json!({"save_sketch": true})), "`sketch`: to read or save sketches, give `sketch_path`"),
        (mesh(json!([[1], [0]])), "`host_links.nvlink`: it has 2 rows for 3 GPUs"),
        (mesh(json!([[1], [0, 3], []])), "`host_links.nvlink[1][1]`: it must be another GPU, from 0 to 2"),
        (mesh(json!([[1], [0, 2], []])), "`host_links.nvlink[1]`: links go both ways"),
        (mesh(json!([[1], [0], []])), "`host_links.nvlink[2]`: no links join GPU 2 to GPU 0"),
        (torus(json!({"per_dim_num": [4, 4]})), "`host_links.torus.per_dim_num`: it must be sides whose product"),
        (torus(json!({"dim_num": 2, "per_dim_num": [8]})), "`host_links.torus.dim_num`: it must be 1,"),
    ];
    for (edits, expected) in cases {
        let error = load(&edited(&edits)).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let error = load(CLOS.replacen("-1\n", "-1,\n", 1).as_bytes()).unwrap_err();
    assert_eq!(error, "line 7: this is not valid JSON: trailing comma");
}

#[test]
fn no_value_anywhere_makes_it_panic() {
    fn pointers(value: &Value, path: String) -> Vec<String> {
        let children: Vec<_> = match value {
            Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), it)).collect(),
            Value::Array(items) => (0..).map(|it: usize| it.to_string()).zip(items).collect(),
            _ => Vec::new(),
        };
        let below =
            children.into_iter().flat_map(|(key, it)| pointers(it, format!("{path}/{key}")));
        below.chain([path.clone()]).filter(|it| !it.is_empty()).collect()
    }
    let values = json!([null, 0, 1, -1, 0.5, 1e15, 1e308, u64::MAX, "", "\n", [], {}, true]);
    for pointer in pointers(&serde_json::from_str(CLOS).unwrap(), String::new()) {
        for value in values.as_array().unwrap() {
            if let Err(error) = load(&edited(&[(&pointer, value.clone())])) {
                assert!(error.contains('`') && !error.contains('\n'), "{pointer}: {error}");
            }
        }
    }
}

#[test]
fn the_sample_configurations_load() {
    for (name, ranks, collective) in [
        ("a100-32-rails-alltoall", 32, Collective::AllToAll),
        ("h800-64-rails-allgather", 64, Collective::AllGather),
        ("h800-512-rails-allgather", 512, Collective::AllGather),
    ] {
        let file = TopologyFile::load(&examples().join(name).with_extension("json")).unwrap();
        assert_eq!((file.topology.ranks(), file.topology.links().len()), (ranks, 3 * ranks));
        assert_eq!(file.syccl.unwrap().collective, collective);
        assert_eq!(Topology::from_toml(&file.toml, name).unwrap(), file.topology);
    }
}
