//! Bounds the memory that one record takes once it is parsed.
//!
//! Two bytes of JSON, or no bytes at all in a Parquet page, become a value of 56. So a record that
//! is within `record_bytes` can still take all memory, and a failed allocation is an abort.

use feedmill_core::wording::thousands;
use feedmill_core::{Error, Limits, Result, Value};

/// What a record may take however low the limit is, since it cannot exhaust a machine.
const LEAST: u64 = 16 << 20;

/// The memory that a record may still take.
pub(crate) struct MemoryBudget {
    limit: u64,
    left: u64,
}

impl MemoryBudget {
    /// The bytes of a value in a list or a record that grows by doubling.
    pub const VALUE: u64 = 2 * size_of::<Value>() as u64;

    /// The most that one byte of a record's text or message is counted as.
    const PER_BYTE: u64 = 2 * MemoryBudget::VALUE;

    #[inline]
    pub fn new(limits: &Limits) -> MemoryBudget {
        let limit = limits.decompressed_bytes.max(LEAST);
        MemoryBudget { limit, left: limit }
    }

    /// The budget for a record of `length` bytes, unless that is too short to need measuring.
    #[inline]
    pub fn for_record(length: usize, limits: &Limits) -> Option<MemoryBudget> {
        Some(MemoryBudget::new(limits))
            .filter(|budget| length as u64 > budget.limit / MemoryBudget::PER_BYTE)
    }

    /// Takes the room for `count` items of `size` bytes.
    ///
    /// # Errors
    /// There is not that much left.
    #[inline]
    pub fn spend(&mut self, count: u64, size: u64) -> Result<()> {
        let left = self.left.checked_sub(count.saturating_mul(size));
        self.left = left.ok_or_else(|| self.exceeded())?;
        Ok(())
    }

    #[cold]
    fn exceeded(&self) -> Error {
        let limit = thousands(self.limit);
        let cause = format!("the record would take over the limit of {limit} bytes once parsed");
        Limits::exceeded("decompressed_bytes", cause)
    }
}
