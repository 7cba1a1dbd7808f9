//! Times the image kernels on a folder of photos that it holds in memory, in CPU time.
//!
//! `cargo run --release -p feedmill-image --example image_speed -- FOLDER [WORK]`

use cpu_time::ThreadTime;
use feedmill_core::random::{Key, Rng};
use feedmill_core::{DType, Data, Result};
use feedmill_image::{Chain, DecodeOptions, Format, InceptionBox, Method, Resampler, Size};

const ROUNDS: usize = 5;
const SIZE: Size = Size::new(224, 224);
const WORK: [&str; 7] = ["decode", "precise", "region", "train", "eval", "area", "antialias"];

fn run(work: &str, file: &[u8], rng: &mut Rng, batch: &mut Data) -> Result<()> {
    let options = DecodeOptions { precise: work == "precise", ..DecodeOptions::default() };
    let mut image = Chain::decode(file, &options)?;
    if matches!(work, "region" | "train") {
        let boxes = InceptionBox { area: [0.05, 1.0], ratio: [0.75, 1.33] };
        image.crop(boxes.draw(image.size(), rng));
    }
    let (size, antialias) = (image.size(), work == "antialias");
    let (to, method) = match work {
        "decode" | "precise" | "region" => return image.finish().map(drop),
        "area" => (size.scaled(256, size.height.min(size.width)), Method::Area),
        _ => (SIZE, Method::Bilinear),
    };
    image.resize(to, Resampler::TensorFlow { method, antialias })?;
    image.crop(to.central_box(SIZE)?);
    if work == "train" && rng.chance(0.5) {
        image.mirror();
    }
    image.map_values(|value, _| value / 127.5 - 1.0)?;
    image.write(batch)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (folder, only) = (arguments.next().ok_or("name a folder of photos")?, arguments.next());
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        files.push(std::fs::read(entry?.path())?);
    }
    files.retain(|file| Format::of(file).is_some());
    files.sort();
    let mut batch = Data::with_capacity(DType::F32, 0);
    for work in WORK.into_iter().filter(|&work| only.as_deref().is_none_or(|only| only == work)) {
        let mut best = f64::INFINITY;
        for _ in 0..ROUNDS {
            let (mut rng, start) = (Key::new(0).rng(), ThreadTime::now());
            for files in files.chunks(64) {
                feedmill_core::with_items!(&mut batch, items => items.clear());
                files.iter().try_for_each(|file| run(work, file, &mut rng, &mut batch))?;
            }
            best = best.min(start.elapsed().as_secs_f64());
        }
        println!("{work:10} {:6.0} µs an image", best * 1e6 / files.len() as f64);
    }
    Ok(())
}
