//! OCR pages for Feedmill: their file formats, their boxes and lines, and how they are split.

mod alto;
pub mod boxes;
mod format;
mod hocr;
mod markup;
mod page;
mod parsing;
pub mod pixels;
mod split;
mod textract;
mod tsv;

pub use format::OcrFormat;
pub use page::Page;
pub use split::split;
