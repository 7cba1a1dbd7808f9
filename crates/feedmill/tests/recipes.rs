//! The recipe language: what parses, how it prints, and what a mistake looks like.

use std::path::Path;

use feedmill::Pipeline;
use feedmill::op::Syntax;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn printed(text: &str) -> String {
    Pipeline::parse(text).unwrap().to_string()
}

fn error(text: &str) -> String {
    Pipeline::parse(text).unwrap_err().to_string()
}

#[test]
fn comments_empty_steps_and_pythons_literals_parse() {
    let text =
        "\u{feff}# a comment | shuffle\r| read('a|b#c') || shuffle(1_000,)\n| scenic.take(1e3) |";
    assert_eq!(printed(text), r#"read("a|b#c") | shuffle(1000) | take(1000.0)"#);
    let value =
        r#"[-0x10, .5, -1e-3, (1), (1,), {'k': None}, r'\d\'', "\u00e9\101\n\q", '''a'b''']"#;
    let expected = r#"[-16, 0.5, -0.001, 1, (1,), {"k": None}, "\\d\\'", "éA\n\\q", "a'b"]"#;
    assert_eq!(
        printed(&format!("where('x', 'in', {value})")),
        format!(r#"where("x", "in", {expected})"#)
    );
}

#[test]
fn a_mistake_is_shown_under_its_step() {
    let text = "read('a')\n| bert('m', lenght=64)";
    let error = Pipeline::parse_with(text, Some(Path::new("train.mill")), &Syntax::default());
    let expected = "\
`bert` has no argument `lenght`
 --> train.mill:2:13
  |
2 | | bert('m', lenght=64)
  |             ^^^^^^^^^
help: did you mean `length`?";
    assert_eq!(error.unwrap_err().to_string(), expected);
}

#[test]
fn each_mistake_says_what_to_type() {
    for (text, parts) in [
        ("shufle", ["there is no op `shufle`", "did you mean `shuffle`?"]),
        ("take", ["`take` needs `n`", "take(n)"]),
        ("batch(0)", ["a whole number from 1", "not 0"]),
        ("batch(2*4)", ["expected `,` or `)`", "not expressions"]),
        ("batch(2, size=3)", ["is given `size` twice", "^^^^^^"]),
        ("batch(size=3, 'pad')", ["positional argument follows a keyword", "^^^^^"]),
        ("batch(2, 'fill')", ["one of \"keep\", \"drop\", \"pad\"", "not \"fill\""]),
        ("keep(text)", ["there is no op `text`", "text goes in quotes"]),
        ("cache(true)", ["`true`", "write `True`"]),
        ("read('a) | shuffle", ["this string never closes", "^"]),
        ("read('a' | shuffle", ["this bracket never closes", "^"]),
        ("read(“a”)", ["expected a value", "straight quotes"]),
        ("read('a') shuffle", ["expected `|` and a step", "^"]),
    ] {
        let message = error(text);
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
    assert!(error(&format!("take({}", "[".repeat(100_000))).contains("brackets nest over"));
}

#[test]
fn paths_in_a_file_start_at_its_folder_unless_files_replace_them() {
    let text = "read(['a/*.txt', '/b'], document='block') | bert('owner/name')";
    let pipeline =
        Pipeline::parse_with(text, Some(Path::new("jobs/x.mill")), &Syntax::default()).unwrap();
    let rest = r#"document="block") | bert("owner/name")"#;
    assert_eq!(pipeline.to_string(), format!(r#"read(["jobs/a/*.txt", "/b"], {rest}"#));
    assert_eq!(
        pipeline.reading(&["c".into()]).unwrap().to_string(),
        format!(r#"read("c", {rest}"#)
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Config::default() })]

    #[test]
    fn any_text_gives_an_error_or_a_pipeline_that_prints_and_parses_back(
        text in r#"(where\('x', 'in', |keep\(|take\(|[-+.,:=|#\\ \n()\[\]{}'"019exré\x00]|None){0,14}"#,
    ) {
        if let Ok(pipeline) = Pipeline::parse(&text) {
            prop_assert_eq!(printed(&pipeline.to_string()), pipeline.to_string());
        }
    }
}
