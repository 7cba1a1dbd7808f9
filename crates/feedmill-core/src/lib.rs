//! Values, records, schemas, randomness and errors: what every other Feedmill crate shares.

mod array;
mod error;
mod fields;
mod filling;
mod limits;
pub mod memory;
mod name;
pub mod panics;
pub mod prefetch;
pub mod process;
pub mod random;
mod record;
mod schema;
pub mod simd;
pub mod text;
mod warning;
pub mod wording;

pub use array::{Array, DType, Data, Element};
pub use error::{Error, ErrorKind, Place, Result};
pub use fields::Fields;
pub use filling::Filling;
pub use limits::Limits;
pub use name::{Name, NameIndex};
pub use record::{Record, Value};
pub use schema::Schema;
pub use warning::WarningSlot;
