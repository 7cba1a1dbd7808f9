//! Times the Textract reader beside `serde_json` passing over the same files without keeping anything.
//!
//! `cargo run --release -p feedmill-page --example textract_speed FILE...`

use std::hint::black_box;
use std::time::Instant;

use feedmill_page::OcrFormat;

type Reader = fn(&[u8]) -> bool;

fn main() -> std::io::Result<()> {
    let files = std::env::args().skip(1).map(std::fs::read).collect::<Result<Vec<_>, _>>()?;
    let megabytes = files.iter().map(Vec::len).sum::<usize>() as f64 / 1e6;
    let readers: [(&str, Reader); 2] = [
        ("feedmill", |file| black_box(OcrFormat::Textract.parse(&[file])).is_ok()),
        ("serde_json", |file| serde_json::from_slice::<serde::de::IgnoredAny>(file).is_ok()),
    ];
    for (name, read) in readers {
        let time = |file: &Vec<u8>| {
            let start = Instant::now();
            assert!(read(file), "{name} refuses a file");
            start.elapsed()
        };
        // The files take turns, or the processor would learn each one's branches by heart.
        let rounds = (0..50).map(|_| files.iter().map(time).sum::<std::time::Duration>());
        println!("{name}: {:.0} MB/s", megabytes / rounds.min().unwrap_or_default().as_secs_f64());
    }
    Ok(())
}
