//! What decides whether a call is compressed: thresholds, roles, tuning and tuners.

use std::sync::Once;

use unisono::codec::{self, Codec, Values, ValuesMut};
use unisono::tuning::{Alternative, Query, Question, Tuner, Tuning};
use unisono::{Collective, DataType, ErrorKind, Op, Result, Role};

use crate::harness::{Member, Setup, expect_error, file_with, policy};

const TACO: &[(&str, &str)] = &[("default", "compressor = \"taco\"")];
const OFF: &str = "enabled = false";

impl Member {
    /// Whether an all-reduce of so many `f32` is compressed.
    fn compresses(&self, count: usize, op: Op) -> bool {
        self.complete(self.comm.all_reduce(&mut *self.zeros::<f32>(count), op));
        self.was_compressed()
    }

    fn was_compressed(&self) -> bool {
        self.comm.last_algorithm().unwrap().contains("shot/")
    }

    fn refusal_of(&self, policy: Option<&str>) -> Result<unisono::Communicator> {
        let (file, id) = (policy.map(file_with), self.new_id());
        let path = file.as_ref().map_or("none".into(), |it| it.path().display().to_string());
        self.setup.builder(self.rank).set("config", path).join(&id, self.rank, self.ranks)
    }
}

pub(crate) fn thresholds_and_explicit_calls(setup: Setup) {
    let text = "[runtime]\ncompression_threshold_bytes = 4000\n[autotune]\nenabled = false\n\
                [normal.all_reduce.default]\ncompressor = \"taco\"\n";
    setup.run(3, |outer| {
        outer.with_policy(text, |member| {
            let comm = &member.comm;
            for _ in 0..2 {
                assert_eq!(
                    [999, 1000, 0].map(|it| member.compresses(it, Op::Sum)),
                    [false, true, false]
                );
            }
            assert!(!member.compresses(1000, Op::Max));
            let mut few = [1f32; 3];
            comm.compressed(|g| g.all_reduce(&mut few, Op::Sum)).unwrap();
            assert!(member.was_compressed());
            let mut counts = [1i64; 3];
            comm.compressed(|g| g.all_reduce(&mut counts, Op::Sum)).unwrap();
            assert_eq!((counts, member.was_compressed()), ([3; 3], false));
            let unruled = comm.compressed(|g| g.all_gather_in_place(&mut few));
            expect_error(unruled, ErrorKind::InvalidArgument, &["no rule for all-gather"]);
            let why = comm
                .explain(Query::new(Collective::AllReduce, DataType::F32, 400))
                .unwrap()
                .to_string();
            assert!(why.contains("the threshold is 4000 bytes"), "{why}");

            outer.meet();
            let mut values = [1f32; 10];
            let outcome = match member.rank {
                1 => comm.compressed(|g| g.all_reduce(&mut values, Op::Sum)),
                _ => comm.all_reduce(&mut values, Op::Sum),
            };
            expect_error(outcome, ErrorKind::Mismatch, &["rank 1", "compressed or tuned"]);
        });
        let file = file_with(text);
        outer.in_new_job(
            |builder| builder.set("config", file.path().display()).set("reduction", "ordered"),
            |member| {
                let outcome = member.comm.all_reduce(&mut [1f32; 1000], Op::Sum);
                expect_error(outcome, ErrorKind::InvalidArgument, &["ordered", "lossy codec taco"]);
            },
        );
    });
}

pub(crate) fn ranks_with_different_policies_are_named(setup: Setup) {
    setup.run(3, |member| {
        let usual = policy(OFF, TACO);
        let other = policy(OFF, &[("default", "compressor = \"taco\"\nconfig.groupSize = 64")]);
        let own = |odd| if member.rank == 2 { odd } else { Some(&*usual) };
        expect_error(
            member.refusal_of(own(Some(&other))),
            ErrorKind::Mismatch,
            &["groupSize = 64", "on rank 2"],
        );
        expect_error(
            member.refusal_of(own(None)),
            ErrorKind::Mismatch,
            &["UNISONO_CONFIG is not set on rank 2"],
        );
        let misspelt = member.refusal_of(own(Some("[runtime]\nmod = \"normal\"\n")));
        let message = misspelt.unwrap_err().to_string();
        assert!(message.contains("`mod`") && message.contains("mode"), "{message}");
    });
}

fn training(sizes: [usize; 3], strategy: &str) -> String {
    let [data, tensor, pipeline] = sizes;
    format!(
        "[runtime]\nmode = \"training\"\ncompression_threshold_bytes = 0\n[autotune]\n{OFF}\n\
         [training.classifier]\ndata_parallel_size = {data}\ntensor_parallel_size = {tensor}\n\
         pipeline_parallel_size = {pipeline}\ndp_strategy = \"{strategy}\"\nsequence_parallel = false\n\
         [training.dp.all_reduce.default]\ncompressor = \"sdp4bit\"\n\
         [training.tp.all_reduce.default]\ncompressor = \"taco\"\n\
         [training.pp.sendrecv.backward.default]\ncompressor = \"zfp\"\n"
    )
}

pub(crate) fn roles_come_from_sizes_patterns_and_labels(setup: Setup) {
    let codec = |member: &Member, count, op| {
        member
            .compresses(count, op)
            .then(|| member.comm.last_algorithm().unwrap()["oneshot/".len()..].to_owned())
    };
    setup.run(2, |outer| {
        for (sizes, expected) in
            [([2, 4, 1], Some("sdp4bit")), ([4, 2, 1], Some("taco")), ([4, 4, 2], None)]
        {
            outer.with_policy(&training(sizes, "ddp"), |it| {
                assert_eq!(codec(it, 10, Op::Sum).as_deref(), expected)
            });
        }
        outer.with_policy(&training([4, 4, 2], "ddp"), |member| {
            let (comm, mut values) = (&member.comm, [1f32; 64]);
            let mut pass = |from: usize| {
                if member.rank == from {
                    comm.send(&values, 1 - from)
                } else {
                    comm.recv(&mut values, from)
                }
                .unwrap();
                member.was_compressed()
            };
            assert_eq!((pass(0), pass(1), comm.role()), (false, true, Some(Role::Pipeline)));
        });
        for (pattern, op, role) in [
            (&[2000][..], Op::Sum, Role::Tensor),
            (&[2000], Op::Avg, Role::Data),
            (&[2000, 3000, 3000], Op::Sum, Role::Data),
        ] {
            outer.with_policy(&training([2, 2, 2], "ddp"), |member| {
                for &count in pattern.iter().cycle().take(5 * pattern.len()) {
                    assert!(!member.compresses(1, Op::Sum) && !member.compresses(count, op));
                }
                assert!(member.comm.role() == Some(role) && member.compresses(1, Op::Sum));
                member.comm.set_role(None);
                assert!(!member.compresses(1, Op::Sum));
                member.comm.set_role(Some(Role::Tensor));
                assert_eq!(codec(member, 1, Op::Sum).as_deref(), Some("taco"));
            });
        }
        outer.with_policy(&training([2, 2, 1], "fsdp"), |member| {
            (0..20).for_each(|_| member.comm.all_gather_in_place(&mut [0f32; 4096]).unwrap());
            assert_eq!(member.comm.role(), None);
            (0..5).for_each(|_| {
                member.comm.reduce_scatter_in_place(&mut [0f32; 4096], Op::Sum).unwrap()
            });
            assert_eq!(member.comm.role(), Some(Role::Data));
        });
        let message = outer.refusal_of(Some(&training([1, 1, 1], "ddp"))).unwrap_err().to_string();
        assert!(message.contains("describes 1 ranks") && message.contains("has 2"), "{message}");
    });
}

struct Takes(&'static str);

impl Tuner for Takes {
    fn choose(&self, _: &Question, alternatives: &[Alternative], _: usize) -> usize {
        alternatives.iter().position(|it| it.name().starts_with(self.0)).unwrap_or(99)
    }
}

pub(crate) fn a_tuner_has_the_last_word(setup: Setup) {
    setup.run(3, |outer| {
        let file = file_with(&policy("enabled = true", TACO));
        let tuned = |name, body: &dyn Fn(&Member)| {
            let path = file.path().display();
            outer.in_new_job(
                |it| it.set("config", path).set("tuning", "off").tuner(Takes(name)),
                body,
            );
        };
        tuned("uncompressed", &|member| assert!(!member.compresses(5000, Op::Sum)));
        tuned("oneshot", &|member| {
            member.compresses(5000, Op::Sum);
            assert_eq!(member.comm.last_algorithm().unwrap(), "oneshot/taco");
        });
        let reduce = |member: &Member| member.comm.all_reduce(&mut [0f32; 5000], Op::Sum);
        tuned("nothing", &|it| {
            _ = expect_error(reduce(it), ErrorKind::InvalidArgument, &["alternative 99 of"])
        });
        let discord = ["uncompressed/one", "uncompressed/two"][outer.rank % 2];
        tuned(discord, &|it| {
            _ = expect_error(reduce(it), ErrorKind::Mismatch, &["compressed or tuned"])
        });
    });
}

/// Copies values, but refuses to encode 1 and panics on decoding 2.
struct Touchy;

impl Codec for Touchy {
    fn encoded_len(&self, _: DataType, count: usize) -> usize {
        4 * count
    }

    fn encode(&self, values: Values<'_>, _: &[f32], bytes: &mut [u8]) -> Result<usize> {
        bytes.copy_from_slice(values.into_bytes());
        if bytes.starts_with(&1f32.to_le_bytes()) {
            Err(codec::error("not a 1"))
        } else {
            Ok(bytes.len())
        }
    }

    fn decode(&self, bytes: &[u8], _: &mut [f32], values: ValuesMut<'_>) -> Result<()> {
        assert!(!bytes.starts_with(&2f32.to_le_bytes()), "a codec panics on purpose");
        values.into_bytes().copy_from_slice(bytes);
        Ok(())
    }

    fn error_bound(&self, _: &[f32], _: &[f32]) -> f64 {
        0.0
    }
}

pub(crate) fn a_failing_codec_fails_every_rank(setup: Setup) {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| codec::register("touchy", |_| Ok(Box::new(Touchy))).unwrap());
    let text = policy(OFF, &[("default", "compressor = \"touchy\"")]);
    setup.run(2, |outer| {
        for (value, phrase) in [
            (1f32, "rank 1 cannot encode its data"),
            (2.0, "rank 0 cannot decode what rank 1 sent"),
        ] {
            outer.with_policy(&text, |member| {
                let mut values = [value * member.rank as f32; 100];
                let outcome = member
                    .comm
                    .all_to_all_in_place(&mut values)
                    .and_then(|()| member.comm.barrier());
                let message = outcome.unwrap_err().to_string();
                assert!(
                    message.contains(phrase) && message.contains("the codec touchy"),
                    "{message}"
                );
            });
        }
    });
}

pub(crate) fn tuning_is_agreed_and_stored(setup: Setup) {
    let text =
        policy("profile_min_bytes = 65536\nprofile_max_bytes = 262144\niterations = 2", TACO);
    setup.run(4, |outer| {
        let explain = |member: &Member| {
            member.comm.explain(Query::new(Collective::AllReduce, DataType::F32, 1 << 18)).unwrap()
        };
        let agree = |member: &Member, text: &str| {
            let (own, mut all) = (
                [text.bytes().fold(0u64, |hash, it| hash.wrapping_mul(31) ^ u64::from(it))],
                [0; 4],
            );
            member.comm.all_gather(&own, &mut all).unwrap();
            assert_eq!(all, [own[0]; 4], "{text}");
        };
        let (mut stored, mut steps) = (String::new(), 0);
        outer.with_policy(&text, |member| {
            let explanation = explain(member);
            assert!(
                explanation.alternatives().iter().all(|it| it.expected_time().is_some()),
                "{explanation}"
            );
            agree(member, &explanation.to_string());
            assert_eq!(member.compresses(1 << 16, Op::Sum), explanation.chosen().is_compressed());
            stored =
                member.comm.tune(1 << 16, |progress| steps = progress.done + 1).unwrap().to_json();
            agree(member, &stored);
        });
        assert!(steps > 10 && stored.contains("\"trials\": [\n"), "{stored}");

        // The same measurements, but as if made on a very slow link and on a very fast one.
        for (gb_per_s, is_compressed) in [(1e-3, true), (1e4, false)] {
            let mut edited: serde_json::Value = serde_json::from_str(&stored).unwrap();
            let profile = &mut edited["profiles"][0];
            profile["trials"] = serde_json::json!([]);
            profile["intra"] = serde_json::json!({ "latency_us": 1.0, "gb_per_s": gb_per_s });
            profile["inter"] = profile["intra"].clone();
            let files = [file_with(&text), file_with(&edited.to_string())];
            let [config, tuning] = files.each_ref().map(|it| it.path().display());
            outer.in_new_job(
                |builder| builder.set("config", config).set("tuning", tuning),
                |member| {
                    assert_eq!(
                        member.compresses(1 << 16, Op::Sum),
                        is_compressed,
                        "{}",
                        explain(member)
                    )
                },
            );
        }
        for (edit, phrase) in [
            (("\"version\": 1", "\"version\": 2"), "has format version 2"),
            (("\"us\"", "\"ms\""), "`ms`"),
        ] {
            let file = file_with(&stored.replacen(edit.0, edit.1, 1));
            expect_error(Tuning::load(file.path()), ErrorKind::InvalidArgument, &[phrase]);
        }
    });
}
