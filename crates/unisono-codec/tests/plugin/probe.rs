//! The interface's every part, and libraries that do not keep to it.

use std::path::{Path, PathBuf};
use std::process::Command;

use unisono_codec::Value::{Flag, Integer, Number, Text};
use unisono_codec::{Memory, Values, ValuesMut, load_plugin};
use unisono_types::DataType;

use crate::{CHECKOUT, assert_conforms, configure};

/// `probe.c` with this macro. Each has a file of its own, since a library is loaded only once.
fn build(folder: &Path, definition: &str) -> PathBuf {
    let file = folder.join(format!("libprobe{}.so", folder.read_dir().unwrap().count()));
    let status = Command::new("cc")
        .args("-std=c11 -O1 -Wall -Wpedantic -Werror -shared -fPIC -I plugins/include".split(' '))
        .args(["crates/unisono-codec/tests/plugin/probe.c", "-D", definition, "-o"])
        .arg(&file)
        .current_dir(CHECKOUT)
        .status();
    assert!(status.unwrap().success());
    file
}

#[test]
fn parameters_and_traits_cross_the_interface() {
    let folder = tempfile::tempdir().unwrap();
    let make = load_plugin(&build(folder.path(), "SOUND")).unwrap();
    let plain = configure(&make, &[]).unwrap();
    let defaults = r#"tested(label = "none", loud = false, slots = 2, gain = 0.5, colour = "red")"#;
    assert_eq!(&*plain.description, defaults);
    assert_conforms(&plain, DataType::F32);
    assert_conforms(&plain, DataType::Bf16);

    let given = [
        ("label", Text("größer".into())),
        ("loud", Flag(true)),
        ("slots", Integer(3)),
        ("gain", Number(1.25)),
        ("colour", Text("GREEN".into())),
    ];
    let configured = configure(&make, &given).unwrap();
    assert_eq!(*configured.remarks, [("loud".into(), "`loud` has no effect".into())]);
    let codec = configured.codec;
    assert_eq!(codec.gpu_source().unwrap(), "größer 1 1.25 1");
    assert_eq!(codec.memory(), Memory::new(1, 3));
    assert!(codec.is_lossless() && codec.varies_in_length() && !codec.supports(DataType::F16));
}

#[test]
fn the_first_refusal_counts_and_no_codec_is_left_behind() {
    let folder = tempfile::tempdir().unwrap();
    let file = build(folder.path(), "SOUND");
    let make = load_plugin(&file).unwrap();
    let label = |text: &str| ("label", Text(text.into()));
    for (given, key, message) in [
        (&[("gain", Number(3.0))][..], Some("gain"), "from 0.0 to 2.0"),
        (&[("colour", Integer(1)), ("loud", Integer(1))], Some("loud"), "true or false"),
        (&[("slots", Integer(7))], Some("slots"), "`slots` is unlucky"),
        (&[("slots", Integer(0)), label("mute")], Some("slots"), "from 1 to 9"),
        (&[("color", Integer(1))], Some("color"), "choose from label, loud"),
        (&[label("a\0b")], Some("label"), "NUL"),
        (&[label("mute")], None, "status 42"),
        (&[label("long")], None, &"x".repeat(512)),
    ] {
        let refusal = configure(&make, given).unwrap_err();
        assert_eq!(refusal.key.as_deref(), key);
        assert!(refusal.error.to_string().contains(message), "{refusal:?}");
    }
    let _only_one = configure(&make, &[]).unwrap();
    // SAFETY: the probe has an `int` of that name.
    let live =
        unsafe { **libloading::Library::new(file).unwrap().get::<*const i32>(b"live").unwrap() };
    assert_eq!(live, 1);
}

#[test]
fn a_plugin_is_given_only_what_the_header_promises() {
    let folder = tempfile::tempdir().unwrap();
    let make = load_plugin(&build(folder.path(), "SOUND")).unwrap();
    let codec = configure(&make, &[]).unwrap().codec;
    let mut room = [0_u128; 2];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut room);
    let decode = |bytes: &[u8], words: usize| {
        let outcome = codec.decode(bytes, &mut vec![0.0; words], ValuesMut::F32(&mut [0.0; 2]));
        outcome.unwrap_err().to_string()
    };
    assert_eq!(decode(&bytes[..8], 2), "a zero is left");
    for refused in [decode(&bytes[..9], 2), decode(&bytes[1..9], 2), decode(&bytes[..8], 1)] {
        assert!(refused.contains("no block"), "{refused}");
    }
    assert!(codec.encode(Values::F32(&[1.0; 2]), &[0.0; 2], &mut bytes[..7]).is_err());
}

#[test]
fn a_wrong_library_is_an_error_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    let spoilt = |statement: &str| build(folder.path(), &format!("SPOIL={statement}"));
    let renamed = |entry: &str| build(folder.path(), &format!("unisonoCodecPlugin={entry}"));
    let nulls = ["create", "encoded_len", "encode", "decode", "error_bound", "destroy"]
        .map(|entry| (spoilt(&format!("table.{entry} = NULL")), format!("`{entry}` of its table")));
    let others = [
        (folder.path().join("libabsent.so"), "No such file"),
        // The loader's own search would find this one.
        ("libc.so.6".into(), "No such file"),
        (Path::new(CHECKOUT).join("LICENSE"), "ELF"),
        (renamed("cocclGetCompressorPlugin"), "a plugin for COCCL"),
        (renamed("unisonoIslandPlugin"), "has no `unisonoCodecPlugin`"),
        (spoilt("extern void absent(void); absent()"), "undefined symbol: absent"),
        (spoilt("return NULL"), "returned null"),
        (spoilt("table.version = 2"), "version 2 of the interface"),
        (spoilt("table.size--"), "must have"),
    ];
    for (file, cause) in others.map(|(file, cause)| (file, cause.into())).into_iter().chain(nulls) {
        let message = load_plugin(&file).map(drop).unwrap_err().to_string();
        assert!(message.contains(&cause) && message.contains(file.to_str().unwrap()), "{message}");
    }
    assert!(load_plugin(&spoilt("table.size += 8")).is_ok(), "a table may grow");
}
