//! Feedmill's recipe language, and what an op and a source are.
//!
//! The op library and the engine both build on this crate, and neither knows the other. An op is
//! declared with [`declare!`], and builds into an [`Action`]. There are three kinds that touch data:
//! a [`Map`], a [`Packer`] and an [`ImageOp`]. Each states its effect on the [`Schema`].

pub mod assets;
mod kinds;
mod recipe;
pub mod report;
mod schema;
pub mod source;
mod tally;

pub use self::kinds::*;
pub use self::recipe::*;
pub use self::schema::{Field, Interval, LastStep, ListKind, Schema, SentenceSplit};
pub use self::tally::Tally;
