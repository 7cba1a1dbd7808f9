//! Times the image kernels on a folder of photos that it holds in memory, in CPU time.
//!
//! `cargo run --release -p feedmill-image --example image_speed -- FOLDER [WORK]`

use cpu_time::ThreadTime;
use feedmill_core::random::{Key, Rng};
use feedmill_core::{DType, Data, Result};
use feedmill_image::pillow::Filter;
use feedmill_image::{
    Alpha, Chain, DecodeOptions, ImageFormat, InceptionBox, Method, Resampler, Scale, Size,
};

const ROUNDS: usize = 5;
const SIZE: Size = Size::new(224, 224);
const WORK: [&str; 8] =
    ["decode", "precise", "page", "region", "train", "eval", "area", "antialias"];

fn run(work: &str, file: &[u8], rng: &mut Rng, batch: &mut Data) -> Result<()> {
    let precise = matches!(work, "precise" | "page");
    let alpha = if precise { Alpha::OverWhite } else { Alpha::Drop };
    let options = DecodeOptions { precise, alpha, ..DecodeOptions::default() };
    let mut image = Chain::decode(file, &options)?;
    if matches!(work, "region" | "train") {
        let boxes = InceptionBox { area: [0.05, 1.0], ratio: [0.75, 1.33] };
        image.crop(boxes.draw(image.size(), rng));
    }
    let (size, antialias) = (image.size(), work == "antialias");
    let (to, method) = match work {
        "decode" | "precise" | "region" => return image.finish().map(drop),
        "page" => {
            image.resize(SIZE, Resampler::Pillow(Filter::Bilinear))?;
            return image.finish().map(drop);
        }
        "area" => (size.scaled(256, size.height.min(size.width)), Method::Area),
        _ => (SIZE, Method::Bilinear),
    };
    image.resize(to, Resampler::TensorFlow { method, antialias })?;
    image.crop(to.central_box(SIZE)?);
    if work == "train" && rng.chance(0.5) {
        image.mirror();
    }
    image.scale_values(|_| Scale { minus: 0.0, over: 255.0, times: 2.0, plus: -1.0 })?;
    image.write(batch)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (folder, only) = (arguments.next().ok_or("name a folder of photos")?, arguments.next());
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        files.push(std::fs::read(entry?.path())?);
    }
    files.retain(|file| ImageFormat::of(file).is_some());
    files.sort();
    let mut batch = Data::with_capacity(DType::F32, 0);
    for work in WORK.into_iter().filter(|&work| only.as_deref().is_none_or(|only| only == work)) {
        // Each file's best time, which other work on the machine disturbs least.
        let mut best = vec![f64::INFINITY; files.len()];
        for _ in 0..ROUNDS {
            let mut rng = Key::new(0).rng();
            for (at, (file, best)) in files.iter().zip(&mut best).enumerate() {
                if at % 64 == 0 {
                    feedmill_core::with_items!(&mut batch, items => items.clear());
                }
                let start = ThreadTime::now();
                run(work, file, &mut rng, &mut batch)?;
                *best = best.min(start.elapsed().as_secs_f64());
            }
        }
        let mean = best.iter().sum::<f64>() / files.len() as f64;
        println!("{work:10} {:6.0} µs an image", mean * 1e6);
    }
    Ok(())
}
