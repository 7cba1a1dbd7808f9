//! Refuses a size that this process cannot hold, since a failed allocation aborts it.

use std::sync::LazyLock;

use crate::wording::thousands;
use crate::{Error, Result};

/// The machine's memory, or the process's address space where `ulimit -v` makes that less.
static CAPACITY: LazyLock<u64> = LazyLock::new(|| {
    let mut address_space = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `getrlimit` writes to the struct that it is given, and `sysconf` only reads.
    let [pages, page_size] = unsafe {
        libc::getrlimit(libc::RLIMIT_AS, &raw mut address_space);
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| libc::sysconf(name) as u64)
    };
    pages.saturating_mul(page_size).min(address_space.rlim_cur)
});

/// The fewest rows or batches that a loader holds: one being made, one ready, and the caller's.
const HELD: u64 = 3;

/// Checks that a loader can hold values of so many `bytes`. `what` names such a value, as in "a batch".
pub fn check(bytes: u64, what: impl std::fmt::Display) -> Result<()> {
    if bytes <= *CAPACITY / HELD {
        return Ok(());
    }
    let megabytes = |bytes: u64| thousands(bytes / 1_000_000);
    Err(Error::recipe(format!(
        "{what} takes {} MB, and a loader holds {HELD} or more, but this process has {} MB of memory",
        megabytes(bytes),
        megabytes(*CAPACITY)
    )))
}
