//! Storage and file formats for Feedmill.

mod array_record;
mod buffered;
mod compression;
mod container;
mod csv;
mod example;
mod files;
mod format;
pub mod hub;
mod json;
pub mod npy;
mod piece;
mod scanner;
pub mod storage;
mod stream;
mod survey;
mod table;
mod tfds;
mod webdataset;
pub mod write;

pub use array_record::ArrayRecord;
pub use compression::Compression;
pub use container::{Block, BlockStream, Container, Found, Runs};
pub use csv::CsvOptions;
pub use example::parse_example;
pub use files::{File, Files};
pub use format::{Format, Framing};
pub use piece::{Entry, Piece, Rows, fatal, is_fatal};
pub use storage::expand_home;
pub use stream::Stream;
pub use survey::{Survey, is_companion};
pub use table::{Arrow, Parquet};
pub use tfds::{Shard, Tfds};
