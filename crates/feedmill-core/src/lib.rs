//! Values, records, schemas, randomness and errors: what every other Feedmill crate shares.

mod alarm;
mod array;
mod error;
mod fields;
mod filling;
mod limits;
mod lookup;
pub mod memory;
pub mod panics;
pub mod prefetch;
pub mod process;
pub mod random;
mod record;
mod schema;
pub mod simd;
pub mod text;
mod value;
pub mod wording;

pub use alarm::Alarm;
pub use array::{Array, DType, Data, Element};
pub use error::{Error, ErrorKind, Place, Result};
pub use fields::Fields;
pub use filling::Filling;
pub use limits::Limits;
pub use lookup::Lookup;
pub use record::{Name, Record};
pub use schema::Schema;
pub use value::Value;
