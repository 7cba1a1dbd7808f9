//! `feedmill._native`: the binding under the typed Python package. `_native.pyi` describes it.

mod convert;
mod dictionary;
mod entry;
mod errors;
mod function;
mod loader;
mod model_garden_pairs;
mod options;
mod pages;
mod pieces;
mod pipeline;
mod processes;
mod remote;
mod reports;
mod show;
mod step_call;
mod tfds;
mod tokenizer;
mod watch;
mod writer;

use pyo3::prelude::*;

// Batches are megabytes that one thread allocates and another frees. The system's allocator hands
// such blocks back to the kernel, and each batch then pays to fault its pages in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn main(py: Python, args: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| feedmill_cli::main(args))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        dictionary::Dictionary,
        entry::{after_fork_in_child, after_fork_in_parent, before_fork, shut_down},
        loader::{Loader, Loop},
        main,
        model_garden_pairs::SentenceBatch,
        pages::{page_rect, split_page},
        pieces::SentencePiece,
        pipeline::{Pipeline, Preprocessor, advice_on_op, did_you_mean, op_names},
        processes::{Processes, RemoteStep, Worker},
        remote::Server,
        reports::{check, plan, profile},
        show::View,
        tfds::{find_files, parse_example, tfds_shards},
        tokenizer::Tokenizer,
        writer::Writer,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Whether this is the tests' build, which the benchmarks refuse to time.
    #[pymodule_export]
    const DEBUG: bool = cfg!(debug_assertions);

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        feedmill_cli::allocator::reuse_large_blocks();
        feedmill_storage::report_waits_to(super::loader::log_progress);
        Ok(())
    }
}
