//! Times one tokenizer on one thread, over the `text` fields of plain JSON-lines files.
//!
//! ```text
//! cargo run --release -p feedmill-text --example tokenizer_speed -- TOKENIZER FILE...
//! ```
//!
//! "Cold" is a newly loaded tokenizer on every other document, "warm" is the same one on the rest,
//! and "sentences" is those again through `encode_parts`. Each figure is the best of five rounds.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;

use cpu_time::ThreadTime;
use feedmill_text::tokenizer::{SpecialText, Tokenizer, TokenizerConfigs};

const ROUNDS: usize = 5;

#[derive(serde::Deserialize)]
struct Record {
    text: String,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let model = args.next().ok_or("usage: tokenizer_speed TOKENIZER FILE...")?;
    let mut texts = Vec::new();
    for path in args {
        for line in std::fs::read_to_string(path)?.lines() {
            texts.push(serde_json::from_str::<Record>(line)?.text);
        }
    }
    let half = |first| texts.iter().skip(first).step_by(2);
    let whole = |first| half(first).map(|text| vec![text.as_str()]).collect();
    let sentences = half(1).map(|text| text.split_inclusive(". ").collect()).collect();
    let passes: [Vec<Vec<&str>>; 3] = [whole(0), whole(1), sentences];

    let (mut load, mut rates) = (f64::MAX, [0.0_f64; 3]);
    let (mut ids, mut ends) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let start = ThreadTime::now();
        let tokenizer = Tokenizer::from_file(
            Path::new(&model),
            &TokenizerConfigs::default(),
            SpecialText::AsText,
        )?;
        // The first call makes the thread's cache.
        tokenizer.encode("a", &mut ids)?;
        load = load.min(start.elapsed().as_secs_f64());
        for (documents, rate) in passes.iter().zip(&mut rates) {
            let bytes: usize = documents.iter().flatten().map(|part| part.len()).sum();
            let start = ThreadTime::now();
            for parts in documents {
                ids.clear();
                ends.clear();
                tokenizer.encode_parts(parts, false, &mut ids, &mut ends)?;
                black_box(&ids);
            }
            *rate = rate.max(bytes as f64 / 1e6 / start.elapsed().as_secs_f64());
        }
    }
    let [cold, warm, parts] = rates;
    println!(
        "load {:.0} ms; MB per CPU second: cold {cold:.0}, warm {warm:.0}, sentences {parts:.0}",
        load * 1e3
    );
    Ok(())
}
