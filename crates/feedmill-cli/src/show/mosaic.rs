//! Draws pictures in a terminal, two pixels to a character.

use feedmill_image::{Image, Size};

use super::pixels::{fit, resized};
use super::view::{Mark, Picture, Region};

/// How many of a browser's pixels one pixel here stands for.
const SCALE: usize = 7;

/// Finer tiles than so many would only blur the picture.
const MOST_TILES: usize = 64;

/// A picture as lines of half blocks, and their width, which is at most `columns`.
pub(super) fn draw(picture: &Picture, columns: usize, true_colour: bool) -> (Vec<String>, usize) {
    let size = fit(picture.drawn, Size::new(picture.drawn.height / SCALE, columns));
    let size = Size::new(size.height.next_multiple_of(2), size.width);
    let mut image = match &picture.pixels {
        Some(image) => resized(image, size),
        None => Image::filled(size, 3, 255),
    };
    if let Some(crop) = picture.crop {
        tint(&mut image, crop, false, [0; 3], 0.6);
    }
    // Lines would be too thin to show, so the tiles are shaded as a chessboard.
    if let Some(Size { height, width }) = picture.grid.filter(|grid| grid.area() <= MOST_TILES) {
        let tiles = (0..height * width).map(|at| (at / width, at % width));
        for (row, column) in tiles.filter(|(row, column)| (row + column) % 2 == 1) {
            let corner =
                |by| [(column + by) as f64 / width as f64, (row + by) as f64 / height as f64];
            let ([left, top], [right, bottom]) = (corner(0), corner(1));
            tint(&mut image, [left, top, right, bottom], true, [0; 3], 0.25);
        }
    }
    for word in &picture.words {
        let (colour, strength) = match word.mark {
            Mark::Masked => ([217, 48, 79], 0.8),
            Mark::Covered => ([242, 182, 0], 0.8),
            _ => ([59, 130, 246], 0.25),
        };
        tint(&mut image, word.frame, true, colour, strength);
    }
    let line = |rows: &[[u8; 3]]| {
        let (upper, lower) = rows.split_at(size.width);
        let cell = |(upper, lower)| {
            format!("\x1b[38;{};48;{}m▀", code(upper, true_colour), code(lower, true_colour))
        };
        upper.iter().zip(lower).map(cell).collect::<String>() + "\x1b[0m"
    };
    (image.pixels().as_chunks().0.chunks(2 * size.width).map(line).collect(), size.width)
}

/// Blends `colour` into the pixels that are `inside` a frame, or those outside it.
fn tint(image: &mut Image, frame: Region, inside: bool, colour: [u8; 3], strength: f64) {
    let ([left, top, right, bottom], Size { height, width }) = (frame, image.size());
    let span = |from: f64, to: f64, side: usize| {
        let first = (from * side as f64) as usize;
        first..((to * side as f64).round() as usize).max(first.saturating_add(1))
    };
    let (columns, rows) = (span(left, right, width), span(top, bottom, height));
    for (at, pixel) in image.pixels_mut().chunks_mut(3).enumerate() {
        if (columns.contains(&(at % width)) && rows.contains(&(at / width))) == inside {
            for (level, towards) in pixel.iter_mut().zip(colour) {
                *level =
                    (f64::from(*level) * (1.0 - strength) + f64::from(towards) * strength) as u8;
            }
        }
    }
}

/// A colour as it is, or the nearest of the 256 that every terminal has.
fn code(&[red, green, blue]: &[u8; 3], true_colour: bool) -> String {
    let (least, most) = (red.min(green).min(blue), red.max(green).max(blue));
    let step = |level: u8| if level < 48 { 0 } else { (level.max(75) - 35) / 40 };
    if true_colour {
        format!("2;{red};{green};{blue}")
    } else if most - least < 24 && (8..240).contains(&green) {
        format!("5;{}", 232 + (green - 3) / 10)
    } else {
        format!("5;{}", 16 + 36 * step(red) + 6 * step(green) + step(blue))
    }
}
