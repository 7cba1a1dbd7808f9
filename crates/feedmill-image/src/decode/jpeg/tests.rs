//! Our decoder against the library, on files of every kind that it takes, whole and damaged.

use feedmill_core::random::{Key, Rng};
use mozjpeg_sys as sys;

use super::library;
use crate::{DecodeOptions, Image, Rect, Size, decode, decode_region};

/// Ramps under noise of a random strength, so that blocks range from flat to full.
fn picture(rng: &mut Rng, size: Size, channels: usize) -> Image {
    let noise = [1, 8, 40, 256][rng.below(4)];
    let value = |at: usize| {
        let (y, x) = (at / channels / size.width, at / channels % size.width);
        ((x * 2 + y * (at % channels + 1)) % 200 + rng.below(noise)).min(255) as u8
    };
    Image::new(size, channels, (0..size.area() * channels).map(value).collect())
}

/// A file with random settings. Progressive ones also get samplings that only the library takes.
pub fn encode(rng: &mut Rng, progressive: bool) -> (Vec<u8>, Size) {
    encode_with(rng, progressive, if progressive { 5 } else { 3 })
}

/// A file of a kind that our decoder takes on this processor. Half are then decoded without AVX-512.
#[cfg(target_arch = "x86_64")]
fn encode_common(rng: &mut Rng) -> (Vec<u8>, Size) {
    crate::vectors::NARROW_ONLY.set(rng.chance(0.5));
    let progressive = rng.chance(0.5) && crate::vectors::deposits_well();
    encode_with(rng, progressive, 3)
}

fn encode_with(rng: &mut Rng, progressive: bool, samplings: usize) -> (Vec<u8>, Size) {
    let (size, grey) = (Size::new(1 + rng.below(70), 5 + rng.below(170)), rng.chance(0.2));
    let image = picture(rng, size, if grey { 1 } else { 3 });
    let sampling = [(1, 1), (2, 1), (2, 2), (1, 2), (4, 1)][rng.below(samplings)];
    // SAFETY: the calls are in the order that the library documents, on memory that outlives them.
    unsafe {
        let (mut errors, mut info): (_, sys::jpeg_compress_struct) = std::mem::zeroed();
        info.common.err = sys::jpeg_std_error(&mut errors);
        sys::jpeg_create_compress(&mut info);
        let mut file = vec![0; 1 << 20];
        let (mut start, mut length) = (file.as_mut_ptr(), file.len() as _);
        sys::jpeg_mem_dest(&mut info, &mut start, &mut length);
        (info.image_height, info.image_width) = (size.height as u32, size.width as u32);
        info.input_components = image.channels() as i32;
        info.in_color_space = if grey { sys::JCS_GRAYSCALE } else { sys::JCS_RGB };
        let plain = sys::JINT_COMPRESS_PROFILE_VALUE::JCP_FASTEST as i32;
        sys::jpeg_c_set_int_param(&mut info, sys::JINT_COMPRESS_PROFILE, plain);
        sys::jpeg_set_defaults(&mut info);
        sys::jpeg_set_quality(&mut info, [5, 50, 85, 96, 100][rng.below(5)], 1);
        ((*info.comp_info).h_samp_factor, (*info.comp_info).v_samp_factor) = sampling;
        info.optimize_coding = rng.below(2) as i32;
        info.restart_interval = [0, 0, 1, 7][rng.below(4)];
        if progressive && rng.chance(0.3) {
            // These scans are mozjpeg's choice among many, with the DC coefficients in up to three.
            sys::jpeg_c_set_bool_param(&mut info, sys::JBOOLEAN_OPTIMIZE_SCANS, 1);
            sys::jpeg_c_set_int_param(&mut info, sys::JINT_DC_SCAN_OPT_MODE, rng.below(3) as i32);
        }
        if progressive {
            sys::jpeg_simple_progression(&mut info);
        }
        sys::jpeg_start_compress(&mut info, 1);
        for row in image.view().rows() {
            sys::jpeg_write_scanlines(&mut info, &row.as_ptr(), 1);
        }
        sys::jpeg_finish_compress(&mut info);
        sys::jpeg_destroy_compress(&mut info);
        file.truncate(length as usize);
        (file, size)
    }
}

fn options(rng: &mut Rng) -> DecodeOptions {
    let channels = [3, 3, 3, 0, 1, 4][rng.below(6)];
    DecodeOptions { channels, precise: rng.chance(0.5), ..DecodeOptions::default() }
}

fn region(rng: &mut Rng, size: Size) -> Rect {
    let part = Size::new(1 + rng.below(size.height), 1 + rng.below(size.width));
    size.random_box(part, rng).unwrap()
}

/// How many files a test makes; `JPEG_CASES` asks for more.
pub fn cases(usual: u64) -> impl Iterator<Item = (u64, Rng)> {
    let cases = std::env::var("JPEG_CASES").map_or(usual, |cases| cases.parse().unwrap());
    (0..cases).map(|seed| (seed, Key::new(seed).rng()))
}

/// The library's plain C code overflows otherwise than its vector code, which ours follows.
/// A checkout that has `../shared` may leave out no test, so there this fails instead.
#[cfg(target_arch = "x86_64")]
fn comparable() -> bool {
    let comparable = feedmill_core::simd::has_avx2() && crate::slow_jpeg_reason().is_none();
    let shared = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    assert!(comparable || !shared.exists(), "this test needs AVX2, and a build with nasm");
    comparable
}

#[test]
fn the_library_gives_a_region_the_pixels_of_the_whole() {
    for (seed, mut rng) in cases(200) {
        let ((file, size), options) = (encode(&mut rng, seed % 2 == 0), options(&mut rng));
        let whole = library::decode(&file, &options, size.whole()).unwrap();
        for rect in [(); 4].map(|()| region(&mut rng, size)) {
            let part = library::decode(&file, &options, rect).unwrap();
            assert!(part == whole.view().crop(rect).to_image(), "seed {seed}, {rect:?}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn our_decoder_takes_common_files_and_equals_the_library() {
    for (seed, mut rng) in cases(800).filter(|_| comparable()) {
        let ((file, size), options) = (encode_common(&mut rng), options(&mut rng));
        let whole = library::decode(&file, &options, size.whole()).unwrap();
        for rect in [size.whole(), region(&mut rng, size), region(&mut rng, size)] {
            let ours = super::own::decode(&file, &options, rect).expect("it gave up");
            let ours = ours.convert(rect.size.whole(), &options).unwrap();
            assert!(ours == whole.view().crop(rect).to_image(), "seed {seed}, {rect:?}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn what_our_decoder_makes_of_a_damaged_file_the_library_makes_too() {
    let mut accepted = 0;
    for (seed, mut rng) in cases(500).filter(|_| comparable()) {
        let (file, _) = encode_common(&mut rng);
        for round in 0..20 {
            let (mut file, mut options) = (file.clone(), options(&mut rng));
            options.max_pixels = 1 << 20;
            for _ in 0..=rng.below(3) {
                // Half of the damage is to the headers.
                let at = rng.below(if round % 2 == 0 { file.len() } else { file.len().min(640) });
                match rng.below(4) {
                    0 => file[at] ^= 1 << rng.below(8),
                    1 => file[at] = [0, 0xff, rng.bits() as u8][rng.below(3)],
                    2 => file.insert(at, rng.bits() as u8),
                    _ => _ = file.remove(at),
                }
            }
            let Ok(size) = crate::size(&file, &options) else { continue };
            _ = super::own::decode(&file, &options, region(&mut rng, size));
            if let Some(ours) = super::own::decode(&file, &options, size.whole()) {
                let theirs = library::decode(&file, &options, size.whole());
                let ours = ours.convert(size.whole(), &options).unwrap();
                assert!(theirs.ok() == Some(ours), "seed {seed}, round {round}");
                accepted += 1;
            }
        }
    }
    assert!(accepted > 300 || !comparable(), "only {accepted} were compared");
}

#[test]
fn a_segment_with_no_body_is_taken_or_refused_as_the_library_does() {
    let (file, size) = encode(&mut Key::new(0).rng(), false);
    let options = DecodeOptions::default();
    for (marker, length) in
        (0xc0..=0xfe).flat_map(|marker| [0, 1, 2].map(|length| (marker, length)))
    {
        let file = [&file[..2], &[0xff, marker, 0, length], &file[2..]].concat();
        let theirs = super::library_jpeg(&file, &options, size.whole());
        assert!(decode(&file, &options).ok() == theirs.ok(), "{marker:x}, length {length}");
    }
}

#[test]
fn a_file_that_is_cut_short_fails_even_for_its_first_pixel() {
    for (seed, mut rng) in cases(100) {
        let ((file, _), options) = (encode(&mut rng, seed % 2 == 0), options(&mut rng));
        for length in [3 + rng.below(file.len() - 3), file.len() - 1] {
            let first = decode_region(&file[..length], &options, Size::new(1, 1).whole());
            assert!(first.unwrap_err().cause().ends_with("cut short"), "seed {seed}");
        }
        let followed = [&file[..], b"more bytes"].concat();
        assert!(decode(&followed, &options).unwrap() == decode(&file, &options).unwrap());
    }
}

#[test]
fn a_warning_fails_the_decoding_only_if_it_means_wrong_pixels() {
    let ((file, size), options) = (encode(&mut Key::new(3).rng(), true), DecodeOptions::default());
    let decode = |file: &[u8]| library::decode(file, &options, size.whole());
    let scan = file.windows(2).position(|two| two == [0xff, super::markers::SCAN]).unwrap();
    let stray_bytes = [&file[..scan], b"stray", &file[scan..]].concat();
    let mut new_jfif = file.clone();
    new_jfif[11] = 9;
    for harmless in [stray_bytes, new_jfif] {
        assert!(decode(&harmless).unwrap() == decode(&file).unwrap());
    }
    let data = scan + 2 + super::be16(file[scan + 2], file[scan + 3]);
    let error = decode(&[&file[..data], &[0xff, super::markers::END]].concat()).unwrap_err();
    assert!(error.cause().contains("Corrupt JPEG data"), "{error}");
}
