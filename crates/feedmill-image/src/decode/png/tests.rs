//! The fast way against the `png` crate, on files of every kind that it takes, whole and damaged.

use feedmill_core::random::{Key, Rng};
use png::{BitDepth, ColorType, Encoder, Filter};

use super::*;
use crate::Alpha;

pub fn encode(rng: &mut Rng) -> Vec<u8> {
    use ColorType::*;
    let colour = [Grayscale, Indexed, GrayscaleAlpha, Rgb, Rgba, Rgba][rng.below(6)];
    let bits = if colour.samples() == 1 { 1 << rng.below(4) } else { 8 };
    let (height, width, mut file) = (1 + rng.below(9), 1 + rng.below(130), Vec::new());
    let mut encoder = Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(colour);
    encoder.set_depth(BitDepth::from_u8(bits as u8).unwrap());
    let filters = [Filter::NoFilter, Filter::Sub, Filter::Up, Filter::Avg, Filter::Paeth];
    encoder.set_filter(filters.get(rng.below(7)).copied().unwrap_or(Filter::Adaptive));
    if colour == Indexed {
        encoder.set_palette((0..3 << bits).map(|_| rng.bits() as u8).collect::<Vec<_>>());
    }
    let (length, noise) = ((width * colour.samples() * bits).div_ceil(8), 1 << rng.below(9));
    let mut data: Vec<_> = (0..height * length).map(|_| !(rng.below(noise) as u8)).collect();
    // As on a page, most of a row may be the same as the one above.
    let repeats = [0.0, 0.99][rng.below(2)];
    (length..data.len())
        .filter(|_| rng.chance(repeats))
        .for_each(|at| data[at] = data[at - length]);
    let mut writer = encoder.write_header().unwrap();
    let mut stream = writer.stream_writer_with_size([40, 4096][rng.below(2)]).unwrap();
    std::io::Write::write_all(&mut stream, &data).unwrap();
    stream.finish().unwrap();
    writer.finish().unwrap();
    file
}

/// What the fast way makes of a file unless it gives up, and what the crate does.
fn both(file: &[u8], rng: &mut Rng) -> (Option<Image>, Option<Image>) {
    let (channels, alpha) = ([3, 3, 0, 1, 4][rng.below(5)], [Alpha::Drop, Alpha::OverWhite]);
    let options = DecodeOptions { channels, alpha: alpha[rng.below(2)], ..Default::default() };
    let Ok(reader) = open(file, Transformations::STRIP_16) else { return (None, None) };
    let image = |samples: Samples| {
        let whole = samples.size.whole();
        samples.convert(whole, &options).unwrap()
    };
    let ours = decode_plain(file, reader.info(), &options).map(image);
    (ours, decode_any(file, reader).ok().map(image))
}

#[test]
fn the_fast_way_takes_plain_files_and_equals_the_crate() {
    for seed in 0..1500 {
        let rng = &mut Key::new(seed).rng();
        let (ours, theirs) = both(&encode(rng), rng);
        assert!(ours.is_some() && ours == theirs, "seed {seed}");
    }
}

#[test]
fn the_fast_way_gives_up_on_a_cut_file_and_on_damaged_pixels() {
    for seed in 0..1500 {
        let rng = &mut Key::new(seed).rng();
        let mut file = encode(rng);
        assert!(both(&file[..rng.below(file.len())], rng).0.is_none(), "seed {seed}");
        let at = rng.below(file.len());
        file[at] ^= 1 << rng.below(8);
        let (ours, theirs) = both(&file, rng);
        assert!(ours.is_none() || ours == theirs, "seed {seed}");
    }
}
