//! Masks over token ids.

use feedmill_core::Element;

/// True where an id is none of `ignored`.
pub fn ignore_ids_mask<T: Element>(ids: &[T], ignored: &[i32]) -> Vec<bool> {
    let mut sorted: Vec<_> = ignored.iter().copied().map(i64::from).collect();
    sorted.sort_unstable();
    ids.iter().map(|id| sorted.binary_search(&id.to_i64()).is_err()).collect()
}

/// For rows of equal width, one for each of `lengths`: true inside a row's length, where the id is
/// not `special`. The ids outside become `filler`, if there is one, which must fit in `T`.
pub fn mask_and_replace_padding<T: Element>(
    ids: &mut [T],
    lengths: &[i64],
    filler: Option<i32>,
    special: &[i32],
) -> Vec<bool> {
    let mut mask = ignore_ids_mask(ids, special);
    let width = ids.len().checked_div(lengths.len()).unwrap_or(0);
    for (row, &length) in lengths.iter().enumerate() {
        let outside = row * width + length.clamp(0, width as i64) as usize..(row + 1) * width;
        mask[outside.clone()].fill(false);
        if let Some(filler) = filler {
            ids[outside].fill(T::from_i64(filler.into()));
        }
    }
    mask
}
