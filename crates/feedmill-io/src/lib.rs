//! Storage and file formats for Feedmill.

mod compression;
mod files;
mod format;
pub mod hub;
mod json;
mod scanner;
pub mod storage;
mod stream;

pub use compression::Compression;
pub use files::{File, Files, Piece};
pub use format::{Format, Framing};
pub use scanner::Entry;
pub use storage::expand_home;
pub use stream::Stream;
