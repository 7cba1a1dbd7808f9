//! Settings for mimalloc, which the command and the Python binding both use.

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_set_default};

/// Lets a freed batch of images serve as the next one.
///
/// By default mimalloc gives a block of 32 MiB or more straight back to the kernel, which must then
/// clear new pages for each batch. Now such blocks wait for a second, as smaller ones do.
pub fn reuse_large_blocks() {
    const KIBIBYTES: std::ffi::c_long = 2 << 20;
    // SAFETY: it only stores a number, and is called before any worker thread starts.
    unsafe { mi_option_set_default(mi_option_arena_purge_immediate_size, KIBIBYTES) }
}
