//! Writes parts of an RGB image as planes of floats, which is how vision towers take tiles and patches.

use crate::ImageView;

/// What each level of each channel becomes.
pub type Levels = [[f32; 256]; 3];

/// Appends each channel of an RGB `image` as a plane, so many `times` in a row.
///
/// # Panics
/// The image does not have three channels.
pub fn append(image: ImageView, levels: &Levels, times: usize, out: &mut Vec<f32>) {
    assert_eq!(image.channels(), 3, "the image is RGB");
    for (channel, levels) in levels.iter().enumerate() {
        let start = out.len();
        for row in image.rows() {
            let pixels = row.as_chunks::<3>().0;
            out.extend(pixels.iter().map(|pixel| levels[usize::from(pixel[channel])]));
        }
        let plane = start..out.len();
        (1..times).for_each(|_| out.extend_from_within(plane.clone()));
    }
}
