//! File formats for Feedmill.

mod array_record;
mod budget;
mod compression;
mod container;
mod csv;
pub mod data_files;
mod example;
mod file_names;
mod files;
mod format;
mod items;
mod json;
pub mod npy;
mod npy_header;
mod opening;
mod piece;
mod scanner;
mod source_code;
mod stream;
mod survey;
#[cfg_attr(not(feature = "tables"), path = "no_tables.rs")]
mod table;
mod tar_members;
mod text;
mod tfds;
mod tfrecord;
mod unescape;
mod webdataset;
pub mod write;

pub use array_record::ArrayRecord;
pub use container::{Block, BlockRead, BlockReads, BlockStream, Container};
pub use csv::{ColumnType, CsvOptions};
pub use example::parse_example;
pub use feedmill_storage::{fatal, is_fatal};
pub use files::{Files, ScannedFile};
pub use format::Format;
pub use json::{check_size, parse_line, parse_record};
pub use opening::Reading;
pub use piece::{Entry, Piece, RecordRun};
pub use scanner::{Framing, Separator};
pub use stream::Stream;
pub use survey::Survey;
pub use table::table_reader;
pub use text::Documents;
pub use tfds::{Tfds, TfdsShard};
