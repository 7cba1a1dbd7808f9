//! Values, records, schemas, randomness and errors: what every other Feedmill crate shares.

mod array;
mod error;
mod fields;
pub mod random;
mod record;
mod schema;
mod value;
pub mod wording;

pub use array::{Array, DType, Data, Element};
pub use error::{Error, ErrorKind, Place, Result};
pub use fields::Fields;
pub use record::{Name, Record};
pub use schema::Schema;
pub use value::Value;
