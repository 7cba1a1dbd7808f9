//! One page of OCR output, whatever its format.

use crate::boxes::{Bounds, repair};

/// The words of a page in reading order, each with its box and its line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub(crate) text: String,
    /// Where each word ends in `text`.
    ends: Vec<usize>,
    /// Each word's box, on the grid from 0 to 1000.
    pub boxes: Vec<Bounds>,
    /// The index on the page of each word's line. Lines without words count.
    pub lines: Vec<i32>,
    /// How many boxes had to be clamped or put in order.
    pub repaired: u32,
    /// The width and the height of what the OCR engine saw, if the file gives them.
    pub size: Option<[f64; 2]>,
    /// The name that the file gives for the page's image.
    pub image: Option<String>,
    /// The index that the file gives the page in what was scanned.
    pub scanned_as: Option<usize>,
}

impl Page {
    /// The words.
    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> {
        let start = |at: usize| at.checked_sub(1).map_or(0, |before| self.ends[before]);
        (0..self.ends.len()).map(move |at| &self.text[start(at)..self.ends[at]])
    }

    /// The words end to end.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// About how many bytes of memory the page takes.
    pub fn weight(&self) -> usize {
        size_of::<Page>() + self.text.len() + self.ends.len() * 28
    }

    pub(crate) fn of_size(size: [f64; 2]) -> Page {
        Page { size: Some(size), ..Page::default() }
    }

    pub(crate) fn reserve(&mut self, words: usize) {
        self.text.reserve(words * 7 + 32);
        self.ends.reserve_exact(words);
        self.boxes.reserve_exact(words);
        self.lines.reserve_exact(words);
    }

    /// Makes a word of what `text` has gained since the last.
    #[inline(always)]
    pub(crate) fn end_word(&mut self, mut bounds: Bounds, line: i32) {
        self.ends.push(self.text.len());
        self.repaired += u32::from(repair(&mut bounds));
        self.boxes.push(bounds);
        self.lines.push(line);
    }

    /// Adds a word whose box is in the units of `size`. A blank word, which marks a picture, is
    /// dropped.
    pub(crate) fn push_measured(&mut self, word: &str, bounds: [f64; 4], line: i32) {
        if let (Some(size), false) = (self.size, word.trim().is_empty()) {
            self.text.push_str(word.trim());
            self.end_word(crate::boxes::scale(bounds, size), line);
        }
    }
}
