//! The numbers of a bounding box, which are parsed in full only where their first digits fall short.

use super::cursor::{JsonCursor, JsonResult};
use super::simd::{Portable, Simd};
use crate::boxes::Bounds;

fn parse(digits: &[u8]) -> Option<f64> {
    crate::parsing::parse_number(str::from_utf8(digits).ok()?)
}

pub fn number<'a>(json: &mut JsonCursor<'a>) -> JsonResult<'a, f64> {
    json.peek();
    let start = *json;
    json.bare().ok().and_then(parse).ok_or(start.expected("a number"))
}

/// One of the numbers of a bounding box.
#[derive(Clone, Copy)]
pub enum BoxNumber<'a> {
    /// The text, and its first eight decimals.
    Decimals(&'a [u8], [u8; 8]),
    Number(f64),
}

pub fn side<'a>(json: &mut JsonCursor<'a>) -> JsonResult<'a, BoxNumber<'a>> {
    let mut rest = *json;
    match (rest.fraction(), rest.file.get(rest.at)) {
        (None, _) | (_, Some(b'e' | b'E' | b'0'..=b'9')) => number(json).map(BoxNumber::Number),
        (Some(decimals), _) => {
            let start = std::mem::replace(&mut json.at, rest.at);
            Ok(BoxNumber::Decimals(&json.file[start..json.at], decimals))
        }
    }
}

/// The box that float64 arithmetic gives for a left, a top, a width and a height: each edge is
/// multiplied by 1000 and cut toward zero.
pub fn bounds(sides: [BoxNumber; 4]) -> Bounds {
    use BoxNumber::{Decimals, Number};
    if let [Decimals(_, a), Decimals(_, b), Decimals(_, c), Decimals(_, d)] = sides
        && let Some(bounds) = rough_bounds(Portable.numbers([a, b, c, d]))
    {
        return bounds;
    }
    let [left, top, width, height] = sides.map(|side| match side {
        Decimals(digits, _) => parse(digits).unwrap_or_default(),
        Number(number) => number,
    });
    [left, top, left + width, top + height].map(|edge| (edge * 1000.0) as i32)
}

/// As [`bounds`], from the first eight decimals of each side, if those settle it.
#[inline(always)]
pub fn rough_bounds([left, top, width, height]: [u32; 4]) -> Option<Bounds> {
    // Eight decimals are 100,000 steps of the grid, and the later ones add less than two steps to
    // a sum. So they can matter only within a few steps of a whole number.
    const STEPS: u32 = 100_000;
    let (edges, mut bounds, mut is_sure) = ([left, top, left + width, top + height], [0; 4], true);
    for at in 0..4 {
        bounds[at] = (edges[at] / STEPS) as i32;
        is_sure &= (edges[at] % STEPS).wrapping_sub(1) < STEPS - 4;
    }
    is_sure.then_some(bounds)
}
