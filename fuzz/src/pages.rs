//! The OCR formats.

use feedmill_page::{OcrFormat, Page};

/// Each word is text, with a line and a box that is in order and on the grid.
pub fn parse(format: OcrFormat, parts: &[&[u8]]) -> Option<Vec<Page>> {
    _ = OcrFormat::detect(parts[0]);
    let pages = format.parse(parts).ok()?;
    for page in &pages {
        assert_eq!([page.boxes.len(), page.lines.len()], [page.words().len(); 2]);
        assert!(page.words().all(|word| str::from_utf8(word.as_bytes()).is_ok()));
        for &[left, top, right, bottom] in &page.boxes {
            assert!([0, left, right, 1000].is_sorted() && [0, top, bottom, 1000].is_sorted());
        }
    }
    Some(pages)
}

/// A zero byte ends a part of the response. How far into a buffer the text lies changes nothing,
/// though the parser takes it in blocks.
pub fn textract(input: &[u8]) {
    // Each part gets an allocation of its own, so that a read past its end is caught.
    let padded = |spaces: usize| {
        let pad = |part: &[u8]| [&vec![b' '; spaces], part].concat();
        let parts: Vec<_> = input.split(|&byte| byte == 0).map(pad).collect();
        parse(OcrFormat::Textract, &Vec::from_iter(parts.iter().map(Vec::as_slice)))
    };
    assert_eq!(padded(1), padded(2 + input.len() % 63));
}
