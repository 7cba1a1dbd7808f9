//! Runs a plan: deals the data into lanes, and turns each lane into batches on a pool of threads.
//!
//! Each epoch has an `order`, of which a lane gets a share (`deal`).
//! A lane is a chain of iterators. Windows are read ahead (`reader`) and cut into chunks (`chunk`),
//! ops run on chunks in parallel (`work`), the little that depends on order is done in between
//! (`sequence`, `batcher`), and batches are written in parallel again (`assemble`). Results are
//! always taken in the order in which the work was handed out, so timing changes nothing.

mod advance;
mod ahead;
mod assemble;
mod batcher;
mod buckets;
mod carry;
mod chain;
mod checkpoint;
mod chunk;
mod collect;
mod deal;
mod mix;
mod one_order;
mod order;
mod ordered_queue;
mod pool;
mod reader;
mod run;
mod sequence;
mod stages;
mod streams;
mod threads;
mod window;
mod work;

pub use self::assemble::{BatchWriter, Output};
pub use self::batcher::Message;
pub use self::buckets::bucket;
pub use self::carry::{dissolve_open_chunks, keep_rest_for_mix, keep_rest_of_groups};
pub use self::checkpoint::Checkpoint;
pub use self::collect::{collect_rows, sweep};
pub use self::deal::Dealer;
pub use self::order::Order;
pub use self::pool::{Pool, Workers};
pub use self::run::{PassLayout, Purpose, Run, worker_count};
pub use self::stages::begin_stages;
pub use self::threads::Lane;
