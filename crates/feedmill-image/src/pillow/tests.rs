use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn noise(shape: [usize; 3]) -> Vec<u8> {
    (0..shape.iter().product::<usize>() as u64)
        .map(|i| ((i * i).wrapping_mul(2_654_435_761) >> 13) as u8)
        .collect()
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
    assert_eq!(
        digests,
        [
            2732428111, 1742121333, 3606944595, 3902154428, 693508762, 4128443279, 2793056568,
            599716093
        ]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

    #[test]
    fn every_processor_blends_alike(from in 1..90usize, to in 1..90usize, length in 1..100usize, filter in 0..8usize) {
        let axis = Axis::new(from, [0.0, from as f32], to, 0..to, Filter::ALL[filter].0);
        let (pixels, mut plain) = (noise([from, length, 1]), vec![0; to * length]);
        passes::blend(&pixels, length, length, &axis, &mut plain);
        prop_assert_eq!(passes::down(&pixels, length, length, &axis), plain);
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
