//! Our own format.

use unisono_formats::{Format, write};
use unisono_schedule::Channel;
use unisono_types::Collective;

use crate::round_trips::assert_survives_json;
use crate::{accepted, assert_refused, edited, refusal};

/// The manual's example, so that it stays right.
pub(crate) fn example() -> &'static str {
    let manual = include_str!("../../../../docs/schedule-files.md");
    manual.split("```json\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap()
}

const SHIFT: &str = r#"{
  "format": "unisono-schedule",
  "version": 1,
  "name": "shift",
  "collective": "custom",
  "input_segments": 1,
  "pieces": 1,
  "placements": ["out-of-place"],
  "ranks": [
    {
      "rank": 0,
      "result": [
        []
      ],
      "steps": [
        {"from": ["input 0"], "to": ["scratch 0"], "lane": 1},
        {"from": ["scratch 0"], "to": ["rank 1"], "sized_like": "input 0", "after": [0], "channel": "port"}
      ]
    },
    {
      "rank": 1,
      "result": [
        ["rank 0 segment 0"]
      ],
      "steps": [
        {"from": ["rank 0"], "to": ["output 0"], "channel": "port"}
      ]
    }
  ]
}
"#;

#[test]
fn version_1_is_written_as_it_is_read() {
    for text in [example(), SHIFT] {
        assert_eq!(write(&accepted(text), Format::Json).unwrap(), text);
    }
}

#[test]
fn a_users_result_and_channels_are_kept_and_checked() {
    let file = accepted(SHIFT);
    assert_eq!(file.schedule.outline.collective, Collective::Custom);
    assert_eq!(file.schedule.shares[1].steps[0].channel, Some(Channel::Port));
    assert_survives_json(&file);
    assert_refused(
        &edited(SHIFT, "rank 0 segment 0", "rank 1 segment 0"),
        "should hold input chunk 0 of rank 1",
    );
}

#[test]
fn the_verifiers_findings_get_their_lines() {
    let race = refusal(&edited(SHIFT, r#" "after": [0],"#, ""));
    assert!(
        race.starts_with("race: step 0 of rank 0 (line 16) and step 1 of rank 0 (line 17)"),
        "{race}"
    );
    let absent = edited(SHIFT, r#""to": ["rank 1"]"#, r#""to": ["rank 7"]"#);
    assert_refused(&absent, "step 1 of rank 0 (line 17) names rank 7");
}

#[test]
fn a_claimed_placement_must_be_right() {
    let send = r#"{"from": ["input 1"], "to": ["rank 1"]}"#;
    let too_early = r#"{"from": ["input 1"], "to": ["output 1"]}"#;
    let text = edited(example(), send, &format!("{too_early}, {send}"));
    assert_refused(&text, "in place, step 1 of rank 0 (line 13) reads input chunk 1 after step 0");
    accepted(&edited(&text, r#", "in-place""#, ""));
}

#[test]
fn slips_get_their_line_and_cause() {
    for (old, new, words) in [
        ("unisono-schedule", "other", r#"line 2: `format` must be "unisono-schedule""#),
        (
            r#""version": 1,"#,
            r#""version": 2, "new": 0,"#,
            "line 3: the file has format version 2, but this release reads up to version 1",
        ),
        ("shift", r"\u001b[2J", "line 4: a name cannot hold control characters"),
        (
            r#""custom""#,
            r#""gather""#,
            "line 5: a custom collective, and only that, has `input_segments`",
        ),
        (
            r#""pieces": 1"#,
            r#""pieces": 0"#,
            "line 7: with 2 ranks, a buffer has 1 to 1048576 chunks, not 0",
        ),
        (
            r#""pieces": 1"#,
            r#""pieces": "1""#,
            r#"line 7: invalid type: string "1", expected a whole number"#,
        ),
        (r#"["out-of-place"]"#, "[]", "line 8: it serves calls neither in place nor out of place"),
        (
            r#""pieces""#,
            r#""min_bytes": 9, "max_bytes": 8, "pieces""#,
            "line 7: no call has at least 9",
        ),
        (r#""rank": 1"#, r#""rank": 2"#, "line 20: expected rank 1 here, not 2"),
        (r#""lane""#, r#""lanes""#, "line 16: unknown field `lanes`"),
        ("scratch 0", "scratch", "line 16: expected an operand such as `input 0`"),
        (
            r#" "sized_like": "input 0","#,
            "",
            "line 17: a step with no input or output chunk needs `sized_like`",
        ),
        (r#""port""#, r#""wire""#, "line 17: unknown channel `wire`"),
        (r#""port"}"#, r#""port"},"#, "line 18: this is not valid JSON"),
    ] {
        assert_refused(&edited(SHIFT, old, new), words);
    }
}
