//! Feedmill turns raw files into model-ready batches.
//!
//! A [`Pipeline`] is parsed from a recipe, and a [`Loader`] runs it. The batches are a pure function
//! of the files, the pipeline, the seed and the number of lanes.
//!
//! ```no_run
//! use feedmill::{Loader, Options, Pipeline};
//!
//! let recipe = r#"read("wiki/*.jsonl.gz") | shuffle | causal_lm("openai-community/gpt2") | batch(8)"#;
//! for batch in Loader::new(&Pipeline::parse(recipe)?, Options::default())? {
//!     println!("{:?}", batch?.get("input_ids"));
//! }
//! # Ok::<(), feedmill::Error>(())
//! ```

pub mod dictionary;
mod engine;
mod loader;
mod model;
pub mod op;
mod ops;
mod options;
mod plan;
pub mod published;
pub mod recipe;
mod source;
mod state;
mod tally;
pub mod write;

pub use feedmill_core::{
    Array, DType, Data, Error, ErrorKind, Fields, Name, Place, Record, Result, Schema, Value,
};
pub use loader::{Host, Loader, Notice, Outline, Peers, Server, Session, SourceStats, Stats};
pub use model::Model;
pub use ops::all as ops;
pub use options::{Geometry, Interrupt, OnError, Options};
pub use plan::{Preprocessor, explain};
pub use recipe::Pipeline;
pub use tally::Tally;
