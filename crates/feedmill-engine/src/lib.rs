//! Feedmill's engine: it plans a recipe, runs the plan in lanes, and keeps a loader's place.
//!
//! It knows the kinds of op in [`feedmill_op`], and no op itself. The hidden modules are for the
//! crate `feedmill`, whose tools observe a run. Each module uses only those listed before it:
//! `cursor`, `fingerprint`, `meter`, `execute`, `plan`, `schedule`, `options`, `interruptible`, `lane`, `state`,
//! `planner` and `loader`.

#[doc(hidden)]
pub mod cursor;
#[doc(hidden)]
pub mod execute;
#[doc(hidden)]
pub mod fingerprint;
mod interruptible;
#[doc(hidden)]
pub mod lane;
mod loader;
#[doc(hidden)]
pub mod meter;
mod options;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod planner;
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod state;

pub use self::interruptible::run_interruptible;
pub use self::loader::{Host, Loadable, Loader, Outline, Peers, Server, Session, SourceStats};
#[doc(hidden)]
pub use self::loader::{decode_value, write_value};
pub use self::options::{Interrupt, OnError, OnProgress, Options};
