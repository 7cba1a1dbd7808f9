//! Word dictionaries: their files, their names in recipes, and how one is counted from a corpus.

mod corpus;
mod file;
mod names;

pub use feedmill_text::dictionary::{Blocklist, Dictionary, SpecialIds};

pub use self::corpus::{Coverage, Selection, from_corpus};
pub use self::file::{Draft, load};
pub(crate) use self::names::find;
pub use self::names::share;
