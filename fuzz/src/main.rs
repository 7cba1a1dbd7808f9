//! Fuzz targets for the parsers. `FUZZ_TARGET` picks one; `scripts/fuzz` sets it.
//!
//! Any input may be refused. A target fails on a panic, a hang, a large allocation, a bad access
//! to memory, or a result that its oracle disputes.

#![no_main]

mod checksums;
mod files;
#[allow(dead_code, reason = "the tokenizers' tests use the rest")]
#[path = "../../crates/feedmill-text/tests/tokenizer/fixtures.rs"]
mod fixtures;
mod images;
mod pages;
mod recipes;
mod states;
mod tokens;
#[path = "../../crates/feedmill-text/tests/tokenizer/variants.rs"]
mod variants;

use std::sync::LazyLock;

use feedmill_formats::Format;
use feedmill_page::OcrFormat;

type Target = fn(&[u8]);

const TARGETS: &[(&str, Target)] = &[
    ("recipe", recipes::parse),
    ("state", states::resume),
    ("jsonl", files::jsonl),
    ("text", files::text),
    ("csv", files::csv),
    ("tfrecord", files::tfrecord),
    ("array_record", files::array_record),
    ("tar", files::tar),
    ("npy", files::npy),
    ("megatron", files::megatron),
    ("parquet", |input| files::table(Format::Parquet, input)),
    ("arrow", |input| files::table(Format::Arrow, input)),
    ("dictionary", tokens::dictionary),
    ("sentencepiece", tokens::sentencepiece),
    ("tokenizer", tokens::fast_paths),
    ("textract", pages::textract),
    ("hocr", |input| drop(pages::parse(OcrFormat::Hocr, &[input]))),
    ("alto", |input| drop(pages::parse(OcrFormat::Alto, &[input]))),
    ("tesseract", |input| drop(pages::parse(OcrFormat::Tesseract, &[input]))),
    ("tiff", images::tiff),
    ("jpeg", images::jpeg),
    ("png", images::png),
];

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let Some(&(_, target)) = TARGETS.iter().find(|(known, _)| *known == name) else {
        let names: Vec<_> = TARGETS.iter().map(|(name, _)| *name).collect();
        eprintln!("FUZZ_TARGET must be one of: {}", names.join(" "));
        std::process::exit(2);
    };
    target
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| CHOSEN(input));
