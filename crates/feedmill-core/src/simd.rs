//! Picks vector instructions at run time, so that one build suits every processor.

use std::mem::MaybeUninit;

use crate::prefetch::prefetch_beyond;

/// Whether this processor has AVX2, with the bit instructions that came with it.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx2() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("avx2") && has!("bmi1") && has!("bmi2") && has!("popcnt")
}

/// Whether non-temporal stores, which bypass the caches, write a batch faster than plain stores.
///
/// They do not on Intel's Skylake, Cascade Lake and Cooper Lake servers, which share one model number.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn streams_well() -> bool {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    /// Family 6 and model 0x55, with the stepping left out.
    const SKYLAKE_SERVER: u32 = 0x0005_0650;
    // CPUID takes microseconds in a virtual machine, so it is cached. A lock would not survive `fork`.
    static SIGNATURE: AtomicU32 = AtomicU32::new(0);
    if SIGNATURE.load(Relaxed) == 0 {
        SIGNATURE.store(std::arch::x86_64::__cpuid(1).eax, Relaxed);
    }
    SIGNATURE.load(Relaxed) & !0xf != SKYLAKE_SERVER
}

/// Whether non-temporal stores write a batch faster. Feedmill uses them only on x86-64.
#[cfg(not(target_arch = "x86_64"))]
pub fn streams_well() -> bool {
    false
}

/// Runs `work`, compiled for AVX2 if the processor has it. The results are the same, since floats
/// are never reordered or fused. Only code that is inlined into `work` gains.
#[inline(always)]
pub fn widest<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Appends `item` of each index below `count`. Unlike `extend` it is sure to use the widest vectors,
/// and unlike `resize` it writes each place once.
#[inline(always)]
pub fn append<T>(out: &mut Vec<T>, count: usize, item: impl Fn(usize) -> T) {
    out.reserve(count);
    let room = &mut out.spare_capacity_mut()[..count];
    widest(
        #[inline(always)]
        move || {
            for (at, place) in room.iter_mut().enumerate() {
                place.write(item(at));
            }
        },
    );
    // SAFETY: the loop wrote the first `count` spare items.
    unsafe { out.set_len(out.len() + count) };
}

/// Appends `ids` to `out`, whose memory may have left the caches.
pub(crate) fn widen(ids: &[i32], out: &mut Vec<i64>) {
    out.reserve(ids.len());
    let (lines, rest) = ids.as_chunks::<8>();
    let room = out.spare_capacity_mut()[..8 * lines.len()].as_chunks_mut::<8>().0;
    widest(
        #[inline(always)]
        move || {
            for (line, place) in lines.iter().zip(room) {
                prefetch_beyond(place.as_ptr());
                *place = line.map(|id| MaybeUninit::new(id.into()));
            }
        },
    );
    // SAFETY: the loop wrote eight spare items for each of `lines`.
    unsafe { out.set_len(out.len() + 8 * lines.len()) };
    out.extend(rest.iter().map(|&id| i64::from(id)));
}

/// How many of `ids` are `id`.
pub fn count(ids: &[u32], id: u32) -> u64 {
    let count = |ids: &[u32]| {
        widest(
            #[inline(always)]
            || ids.iter().map(|&other| u32::from(other == id)).sum::<u32>(),
        )
    };
    ids.chunks(1 << 30).map(count).map(u64::from).sum()
}
