//! Bytes from disks, buckets and the model hub. Every reader gets its bytes here.

mod atomic;
mod errors;
mod folder;
pub mod hub;
#[cfg(feature = "hub")]
mod ini;
mod listing;
#[cfg(feature = "hub")]
#[cfg_attr(not(feature = "remote"), allow(unused, reason = "some of it is only for buckets"))]
mod net;
mod notice;
mod object;
mod pattern;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod secrets;
mod wait;

pub use errors::{fatal, is_fatal, is_storage_failure, or_nothing, truncated, unreadable};
pub use folder::Folder;
pub use listing::{Match, matches, sort_unique};
pub use notice::report_waits_to;
pub use object::{Object, RandomAccess, RangeReader, find};
pub use pattern::{Matched, Prune, Reach, expand_home, is_url};
pub use secrets::hide_secrets;
pub use wait::{POLL, WatchFn, fetch_all, poll, watching};
