use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn noise(shape: [usize; 3]) -> Vec<u8> {
    (0..shape.iter().product::<usize>() as u64)
        .map(|i| ((i * i).wrapping_mul(2_654_435_761) >> 13) as u8)
        .collect()
}

/// Blots on a plain ground. Some pages have only grey ones.
fn page([height, width, channels]: [usize; 3], seed: u64) -> Vec<u8> {
    let rng = &mut feedmill_core::random::Key::new(seed).rng();
    let mut pixels = vec![[0, 255, 200][rng.below(3)]; height * width * channels];
    let coloured = [0.0, 0.01, 1.0][rng.below(3)];
    for _ in 0..[3, 100, 2000][rng.below(3)] {
        let pixel = &mut pixels[rng.below(height * width) * channels..][..channels];
        pixel.fill(rng.bits() as u8);
        if rng.chance(coloured) {
            pixel[rng.below(channels)] = rng.bits() as u8;
        }
    }
    pixels
}

/// Rows of `length` bytes, blended with no vectors and no short cuts.
fn plain(pixels: &[u8], length: usize, axis: &AxisWeights) -> Vec<u8> {
    let starts: Vec<_> = (0..pixels.len()).step_by(length).collect();
    let (rows, mut result) =
        (passes::SourceRows::new(pixels, &starts, 0, length), vec![0; axis.spans.len() * length]);
    passes::blend(rows, &axis.spans, axis, &mut result, length);
    result
}

#[test]
fn each_filter_gives_the_bytes_of_pillow_13() {
    let cases = [
        ([75, 100, 3], [48, 48], None),
        ([200, 90, 3], [40, 64], None),
        ([40, 37, 1], [95, 70], None),
        ([5, 3, 3], [2, 9], None),
        ([330, 255, 1], [34, 34], None),
        ([64, 50, 3], [64, 33], None),
        ([64, 50, 3], [20, 50], None),
        ([90, 80, 3], [37, 41], Some([3.5, 10.25, 71.0, 66.5])),
        ([90, 80, 3], [20, 30], Some([5.0, 7.0, 35.0, 27.0])),
        ([90, 80, 3], [20, 40], Some([5.0, 7.0, 35.0, 27.0])),
    ];
    let digests = Filter::ALL.map(|(filter, _)| {
        let bytes = cases.iter().flat_map(|&(shape, to, region)| {
            let whole = Resize::new([shape[0], shape[1]], to, filter);
            let resize = Resize { region: region.unwrap_or(whole.region), ..whole };
            resize.plan().run_on_whole(&noise(shape), shape)
        });
        bytes.fold(0u32, |digest, byte| digest.wrapping_mul(31).wrapping_add(byte.into()))
    });
    let expected = [
        2732428111, 1742121333, 3606944595, 3902154428, 693508762, 4128443279, 2793056568,
        599716093,
    ];
    assert_eq!(digests, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

    #[test]
    fn every_processor_blends_alike(from in 1..90usize, to in 1..90usize, length in 1..100usize, filter in 0..8usize) {
        let axis = AxisWeights::new(from, [0.0, from as f32], to, 0..to, Filter::ALL[filter].0);
        let pixels = noise([from, length, 1]);
        prop_assert_eq!(passes::down(&pixels, length, length, &axis), plain(&pixels, length, &axis));
    }

    #[test]
    fn bands_give_what_the_plain_passes_do(from in [1..110usize, 1..150], to in [1..70usize, 1..70], channels in 1..5usize, filter in 0..8usize, seed: u64) {
        let [rows, columns] = [0, 1].map(|at| AxisWeights::new(from[at], [0.0, from[at] as f32], to[at], 0..to[at], Filter::ALL[filter].0));
        let (pixels, mut bands) = (page([rows.needs.len(), columns.needs.len(), channels], seed), Bands::new(&rows, &columns, channels));
        let source = pixels.chunks(columns.needs.len() * channels);
        source.clone().enumerate().for_each(|(y, row)| bands.take(y, row));
        let across: Vec<_> = source.flat_map(|row| plain(row, channels, &columns)).collect();
        prop_assert_eq!(bands.finish(), plain(&across, to[1] * channels, &rows));
    }

    #[test]
    fn the_fastest_sink_gives_what_the_plain_passes_do(from in [1..60usize, 1..400], to in [1..60usize, 1..400], kept in 0..4usize, channels in 1..5usize, filter in 0..8usize) {
        let [rows, columns] = [0, 1].map(|at| match at == kept {
            true => AxisWeights::copy(0..from[at]),
            false => AxisWeights::new(from[at], [0.0, from[at] as f32], to[at], 0..to[at], Filter::ALL[filter].0),
        });
        let (pixels, stride) = (noise([rows.needs.len(), columns.needs.len(), channels]), columns.needs.len() * channels);
        let pass = |pixels: &[u8], length, axis: &AxisWeights| if axis.spans.is_empty() { pixels.to_vec() } else { plain(pixels, length, axis) };
        let across: Vec<_> = pixels.chunks(stride).flat_map(|row| pass(row, channels, &columns)).collect();
        prop_assert_eq!(run(&rows, &columns, &pixels, stride, channels), pass(&across, columns.len() * channels, &rows));
    }

    #[test]
    fn a_window_is_a_crop_of_the_whole(from in [1..90usize, 1..90], to in [4..90usize, 4..90], filter in 0..8usize) {
        let (shape, resize) = ([from[0], from[1], 3], Resize::new(from, to, Filter::ALL[filter].0));
        let whole = resize.plan().run_on_whole(&noise(shape), shape);
        let [rows, columns] = to.map(|side| side / 3..side - 1);
        let crop = rows.clone().flat_map(|y| &whole[y * to[1] * 3..][columns.start * 3..columns.end * 3]);
        let crop: Vec<u8> = crop.copied().collect();
        prop_assert_eq!(resize.plan_window([rows, columns]).run_on_whole(&noise(shape), shape), crop);
    }
}
