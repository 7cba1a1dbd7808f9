//! File formats for Feedmill.

mod array_record;
mod budget;
mod buffered;
mod compression;
mod container;
mod csv;
pub mod data_files;
mod example;
mod files;
mod format;
mod items;
mod json;
pub mod npy;
mod opening;
mod piece;
mod scanner;
mod stream;
mod survey;
#[cfg_attr(not(feature = "tables"), path = "no_tables.rs")]
mod table;
mod text;
mod tfds;
mod unescape;
mod webdataset;
pub mod write;

pub use array_record::ArrayRecord;
pub use compression::Compression;
pub use container::{Block, BlockStream, Container, Found, Runs};
pub use csv::{ColumnType, CsvOptions};
pub use example::parse_example;
pub use files::{File, Files};
pub use format::{Format, Framing};
pub use json::{check_size, parse_record};
pub use opening::Reading;
pub use piece::{Entry, Piece, RecordRun, fatal, is_fatal};
pub use stream::Stream;
pub use survey::Survey;
pub use table::table_reader;
pub use text::{Documents, Separator};
pub use tfds::{Tfds, TfdsShard};
