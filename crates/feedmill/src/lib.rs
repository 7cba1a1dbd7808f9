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
//! | Work out the steps and epochs of a run | [`forecast::forecast`] |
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
//! | `tables` | Parquet and Arrow | Reading or writing them is an error |
//! | `fallback` | Any `tokenizer.json`, through the `tokenizers` crate | One that no fast path knows is an error |

mod cache;
pub mod check;
pub mod dictionary;
pub mod forecast;
pub mod profile;
pub mod recipe;
pub mod trace;
pub mod write;

pub use feedmill_core::{
    Array, DType, Data, Error, ErrorKind, FieldSummary, Fields, Name, Place, Record, Result, Value,
};
pub use feedmill_engine::cursor::Geometry;
pub use feedmill_engine::planner::{Preprocessor, classes};
pub use feedmill_engine::{
    Host, Interrupt, Loader, OnError, OnProgress, Options, Outline, Peers, Server, Session,
    SourceStats,
};
#[doc(hidden)]
pub use feedmill_engine::{decode_value, write_value};
pub use feedmill_op as op;
pub use feedmill_op::Tally;
pub use feedmill_op::assets::Model;
pub use feedmill_op::report::{Notice, Stats};
pub use feedmill_ops::tokenset;

pub use self::recipe::Pipeline;

/// The pipeline with its tasks expanded, and in comments the fields after each step. A cache on disk
/// that is complete is shown as the `read` that stands for it.
pub fn explain(pipeline: &Pipeline, options: &Options) -> Result<String> {
    feedmill_engine::planner::explain(&Pipeline(pipeline.without_writing(options)?), options)
}

/// Every built-in op, in the order of the reference.
pub fn ops() -> impl Iterator<Item = &'static op::Spec> {
    feedmill_ops::all().into_iter()
}

/// Makes doc tests of the manual's Rust samples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
