//! A table in huge pages, where the system offers them. With small ones, most look-ups at random
//! places would also miss the TLB.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

const HUGE_PAGE: usize = 2 << 20;

pub struct HugeArray<T: Copy>(NonNull<[T]>);

// SAFETY: an array owns its memory, as a `Box` does.
unsafe impl<T: Copy + Send> Send for HugeArray<T> {}
// SAFETY: as above.
unsafe impl<T: Copy + Sync> Sync for HugeArray<T> {}

impl<T: Copy> HugeArray<T> {
    /// A table that would fill little of a huge page gets none.
    fn layout(len: usize) -> Layout {
        let layout = Layout::array::<T>(len.max(1)).expect("a table is small");
        let page = if layout.size() < HUGE_PAGE / 4 { 1 } else { HUGE_PAGE };
        layout.align_to(page).expect("a table is small").pad_to_align()
    }

    pub fn filled(value: T, len: usize) -> Self {
        const { assert!(size_of::<T>() > 0) };
        let layout = Self::layout(len);
        // SAFETY: the layout is not empty.
        let memory = NonNull::new(unsafe { alloc::alloc(layout) })
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        #[cfg(target_os = "linux")]
        if layout.align() == HUGE_PAGE {
            // SAFETY: the range is ours and starts on a page. The advice leaves its contents alone,
            // and may be refused.
            unsafe { libc::madvise(memory.as_ptr().cast(), layout.size(), libc::MADV_HUGEPAGE) };
        }
        let items = memory.cast::<T>();
        // SAFETY: the memory has room for `len` items.
        (0..len).for_each(|at| unsafe { items.add(at).write(value) });
        HugeArray(NonNull::slice_from_raw_parts(items, len))
    }
}

impl<T: Copy> Deref for HugeArray<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the memory is ours and initialised.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Copy> DerefMut for HugeArray<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the memory is ours and initialised, and `self` is borrowed exclusively.
        unsafe { self.0.as_mut() }
    }
}

impl<T: Copy> Drop for HugeArray<T> {
    fn drop(&mut self) {
        // SAFETY: `filled` allocated this with the same layout.
        unsafe { alloc::dealloc(self.0.as_ptr().cast(), Self::layout(self.0.len())) }
    }
}
