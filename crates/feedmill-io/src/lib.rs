//! Storage and file formats for Feedmill.

mod compression;
mod files;
mod format;
pub mod hub;
mod json;
mod paths;
mod scanner;
mod stream;

pub use compression::Compression;
pub use files::{File, Files, Piece};
pub use format::{Format, Framing};
pub use paths::expand_home;
pub use scanner::Entry;
pub use stream::Stream;
