//! iBOT's masks of patches, as DINOv3 draws them.

use feedmill_core::random::Rng;

use super::draws::Bounds;
use super::regions::{TRIES, draw_size, place_within};
use crate::Size;

/// The patches that a rectangle should at least cover.
const LEAST_AREA: f64 = 4.0;
const RATIO: Bounds = Bounds(0.3, 1.0 / 0.3);

/// A mask for each of `images`, of which `masked` have shares of their `grid` that are evenly spaced
/// above the least `ratio` and up to the greatest. Which images those are is drawn.
pub fn of_batch(
    grid: Size,
    [images, masked]: [usize; 2],
    ratio: Bounds,
    rng: &mut Rng,
) -> Vec<Vec<bool>> {
    let mut masks = vec![vec![false; grid.area()]; images];
    for (at, mask) in masks.iter_mut().take(masked).enumerate() {
        let share = ratio.0 + (ratio.1 - ratio.0) * (at + 1) as f64 / masked as f64;
        // The small term keeps a whole number from being cut to the one below.
        draw(mask, grid, (grid.area() as f64 * share + 1e-9) as usize, rng);
    }
    rng.shuffle(&mut masks);
    masks
}

/// Masks `count` patches: by rectangles while any fit, and then one by one.
fn draw(mask: &mut [bool], grid: Size, mut count: usize, rng: &mut Rng) {
    while count > 0 {
        let most = count.min(grid.area() / 2);
        let attempt = |_| {
            let size = draw_size(Bounds(LEAST_AREA, most as f64), RATIO, rng);
            let rect = place_within(size, grid, rng)?;
            let patches = rect.rows().flat_map(|y| rect.columns().map(move |x| y * grid.width + x));
            let new: Vec<_> = patches.filter(|&at| !mask[at]).collect();
            (1..=most).contains(&new.len()).then_some(new)
        };
        let Some(new) = (0..TRIES).find_map(attempt) else { break };
        count -= new.len();
        new.into_iter().for_each(|at| mask[at] = true);
    }
    let mut free: Vec<_> = (0..mask.len()).filter(|&at| !mask[at]).collect();
    rng.shuffle(&mut free);
    free.into_iter().take(count).for_each(|at| mask[at] = true);
}
