//! Feedmill turns raw files into model-ready batches.
//!
//! A [`Pipeline`] is parsed from a recipe, and a [`Loader`] runs it. The batches are a pure function
//! of the files, the pipeline, the seed and the number of lanes.
//!
//! ```no_run
//! use feedmill::{Loader, Options, Pipeline, Value};
//!
//! let recipe = r#"read("wiki/*.jsonl.gz") | shuffle | causal_lm("openai-community/gpt2") | batch(8)"#;
//! for batch in Loader::new(&Pipeline::parse(recipe)?, Options::default())? {
//!     if let Value::Array(ids) = batch?.need("input_ids")? {
//!         println!("{:?}: {:?}", ids.shape(), ids.items::<i64>());
//!     }
//! }
//! # Ok::<(), feedmill::Error>(())
//! ```
//!
//! `examples/batches.rs` is a whole program, which also resumes.
//!
//! | To | Use |
//! | --- | --- |
//! | Build a pipeline | [`Pipeline::parse`], [`Pipeline::from_file`], [`Pipeline::from_records`] |
//! | List the ops, or see what a task stands for | [`ops()`], [`explain`] |
//! | Set the seed, threads and ranks | [`Options`] |
//! | Read a batch | [`Record`], [`Value`], [`Array`] |
//! | Save and resume | [`Loader::state`], [`Loader::load_state`] |
//! | Hear of warnings and skipped records | [`Loader::notices`] |
//! | Run ops on one record | [`Preprocessor`] |
//! | Add a step of your own | [`op::Function`], in [`recipe::Syntax`] |
//! | Write a data set | [`write::Writer`] |
//! | Use a tokenizer alone | [`Model`] |
//!
//! # Features
//!
//! All are on by default.
//!
//! | Feature | Gives | Without it |
//! | --- | --- | --- |
//! | `hub` | Downloads from the model hub | Only its cache, folders and files are read |
//! | `remote` | Buckets and URLs | Only local files are read |
//! | `fallback` | Any `tokenizer.json`, through the `tokenizers` crate | One that no fast path knows is an error |

pub mod check;
pub mod dictionary;
mod engine;
mod errand;
mod loader;
mod meter;
mod model;
pub mod op;
mod ops;
mod options;
mod plan;

pub mod profile;
pub mod published;
pub mod recipe;
mod report;
mod source;
mod state;
mod tally;
pub mod trace;
pub mod write;

pub use feedmill_core::{
    Array, DType, Data, Error, ErrorKind, Fields, Name, Place, Record, Result, Schema, Value,
};
pub use loader::{Host, Loader, Outline, Peers, Server, Session, SourceStats};
pub use model::Model;
pub use ops::all as ops;
pub use options::{Geometry, Interrupt, OnError, Options};
pub use plan::{Preprocessor, classes, explain};
pub use recipe::Pipeline;
pub use report::{Notice, Stats};
pub use tally::Tally;

/// Makes doc tests of the manual's Rust samples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
