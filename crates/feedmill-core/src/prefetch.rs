//! A hint that some memory will be used soon.

/// Starts to bring `value` into the nearest cache, without waiting for it.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    fetch(std::ptr::from_ref(value).cast());
}

/// Prefetches the cache line that a loop which is writing at `place` will reach a little later.
#[inline(always)]
pub fn prefetch_beyond<T>(place: *const T) {
    const BYTES_AHEAD: usize = 2048;
    fetch(place.cast::<i8>().wrapping_add(BYTES_AHEAD));
}

/// Prefetches `address`, which need not be valid, since a prefetch never faults.
#[inline(always)]
fn fetch(address: *const i8) {
    // SAFETY: SSE is part of x86-64, and a prefetch has no effect on memory.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    // SAFETY: a prefetch has no effect on memory, flags or the stack.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!(
            "prfm pldl1keep, [{}]",
            in(reg) address,
            options(readonly, nostack, preserves_flags),
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Prefetches the first items of a slice, after which the CPU's own prefetcher takes over.
#[inline(always)]
pub fn prefetch_start<T>(items: &[T]) {
    const LINES: usize = 32;
    let step = (64 / size_of::<T>()).max(1);
    items.iter().step_by(step).take(LINES).chain(items.last()).for_each(prefetch);
}
