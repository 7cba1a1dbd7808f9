//! The three kinds of op that touch data, and the settings of `batch`.

mod alike;
mod batch;
mod context;
mod image;
mod keys;
mod map;
mod packer;
mod run_map;
mod scaling;

pub(crate) use self::alike::Alike;
pub use self::batch::{BatchSettings, Filler, Remainder, TokenBudget};
pub use self::context::{Context, Findings, Visit};
pub use self::image::{ImageOp, ImageStage};
pub use self::keys::Keys;
pub use self::map::{Map, Traits, Verdict};
pub use self::packer::{Cutting, FallbackSamples, Packer};
pub use self::run_map::{Outcome, RunMap};
pub(crate) use self::scaling::Scaling;
pub use self::scaling::ScalingArguments;
