//! Values, records, sequences, randomness and errors: what every other Feedmill crate shares.

mod array;
mod column_builder;
mod error;
mod field_summary;
mod fields;
mod limits;
pub mod memory;
mod name;
pub mod panics;
pub mod prefetch;
pub mod process;
pub mod random;
mod record;
pub mod sequences;
pub mod simd;
pub mod text;
mod warning;
pub mod wording;

pub use array::{Array, DType, Data, Element};
pub use column_builder::ColumnBuilder;
pub use error::{Error, ErrorKind, Place, Result};
pub use field_summary::FieldSummary;
pub use fields::Fields;
pub use limits::Limits;
pub use name::{Name, NameIndex};
pub use record::{Record, Value};
pub use warning::WarningSlot;
