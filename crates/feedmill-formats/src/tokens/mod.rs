//! Files of token ids, end to end: Megatron's, datatrove's, llm.c's, nanoGPT's, OLMo's and our own.
//!
//! `open` recognises the formats. A [`TokenFile`] is then read in one of two ways: by documents
//! (`records`), or at any token of all the files together (`line`).

mod file;
mod index;
mod line;
mod megatron;
mod names;
mod open;
mod records;

pub use self::file::{IdType, TokenFile};
pub use self::line::{LinePiece, TokenBuffer, TokenLine, Wrapping};
pub use self::names::{data_file_of, is_companion};
pub use self::open::{TokenFiles, TokenOptions, without_format};
