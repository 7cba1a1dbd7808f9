//! Times one tokenizer on one thread, over the `text` fields of plain JSON-lines files.
//!
//! ```text
//! cargo run --release -p feedmill-text --example tokenizer_speed -- TOKENIZER FILE...
//! ```
//!
//! "Cold" is the first pass of a newly loaded tokenizer, "warm" is its second, and "sentences" is a
//! third through `encode_parts`. Each figure is the median of five rounds.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;

use cpu_time::ThreadTime;
use feedmill_text::tokenizer::Tokenizer;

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
    let sentences: Vec<Vec<_>> =
        texts.iter().map(|text| text.split_inclusive(". ").collect()).collect();
    let megabytes = texts.iter().map(String::len).sum::<usize>() as f64 / 1e6;

    let mut seconds: [Vec<f64>; 4] = Default::default();
    let (mut ids, mut ends) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let start = ThreadTime::now();
        let tokenizer = Tokenizer::from_file(Path::new(&model), None, None)?;
        seconds[0].push(start.elapsed().as_secs_f64());
        for (pass, seconds) in seconds[1..].iter_mut().enumerate() {
            let start = ThreadTime::now();
            for (text, parts) in texts.iter().zip(&sentences) {
                ids.clear();
                ends.clear();
                match pass {
                    0 | 1 => tokenizer.encode(text, &mut ids)?,
                    _ => tokenizer.encode_parts(parts, false, &mut ids, &mut ends)?,
                }
                black_box(&ids);
            }
            seconds.push(start.elapsed().as_secs_f64());
        }
    }
    let [load, cold, warm, parts] = seconds.map(|mut rounds| {
        rounds.sort_by(f64::total_cmp);
        rounds[ROUNDS / 2]
    });
    let [cold, warm, parts] = [cold, warm, parts].map(|seconds| megabytes / seconds);
    println!(
        "load {:.0} ms; MB per CPU second: cold {cold:.0}, warm {warm:.0}, sentences {parts:.0}",
        load * 1e3
    );
    Ok(())
}
