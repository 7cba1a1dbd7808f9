//! The items of a batch's field, which are written once and not read here again.

use std::marker::PhantomData;

use crate::{DType, Data, Result, simd};

/// Shorter rows would leave too many cache lines half written.
const LEAST_STREAMED: usize = 64;

/// Items being appended row by row.
///
/// Rows of ids are stored past the caches where the CPU does that well. That spares reading each line
/// before it is overwritten, and leaves the caches to the tokenizer.
///
/// ```compile_fail
/// fn send(_: impl Send) {}
/// send(feedmill_core::ColumnBuilder::new(feedmill_core::DType::I64, 0));
/// ```
pub struct ColumnBuilder {
    data: Data,
    streams: bool,
    /// Streamed stores must be fenced by the thread that made them, so this type stays on it.
    not_send: PhantomData<*const ()>,
}

impl ColumnBuilder {
    /// No items yet, with room for `capacity`.
    pub fn new(dtype: DType, capacity: usize) -> ColumnBuilder {
        let data = Data::with_capacity(dtype, capacity);
        ColumnBuilder { data, streams: simd::streams_well(), not_send: PhantomData }
    }

    /// The type of the items.
    pub fn dtype(&self) -> DType {
        self.data.dtype()
    }

    /// The items so far, for a caller that appends to them itself.
    pub fn data_mut(&mut self) -> &mut Data {
        stream::settle(&self.data);
        &mut self.data
    }

    /// As [`Data::extend_from`].
    #[inline]
    pub fn push(&mut self, row: &Data) -> Result<()> {
        match (&mut self.data, row) {
            (Data::I64(items), Data::I32(row)) if row.len() <= items.capacity() - items.len() => {
                match row.len() {
                    ..LEAST_STREAMED => items.extend(row.iter().map(|&id| i64::from(id))),
                    _ if self.streams => stream::widen(row, items),
                    _ => simd::widen(row, items),
                }
            }
            (Data::I64(items), Data::I64(row)) if row.len() <= items.capacity() - items.len() => {
                items.extend(row.iter().copied())
            }
            (data, row) => {
                stream::settle(data);
                return data.extend_from(row);
            }
        }
        Ok(())
    }

    /// All of the items.
    pub fn finish(mut self) -> Data {
        std::mem::replace(self.data_mut(), Data::Bool(Vec::new()))
    }
}

impl Drop for ColumnBuilder {
    fn drop(&mut self) {
        stream::settle(&self.data);
    }
}

#[cfg(target_arch = "x86_64")]
mod stream {
    use std::arch::x86_64::*;

    use crate::Data;

    /// Appends `row`, for which `items` has room. They must not be touched until they are settled.
    #[inline]
    pub fn widen(row: &[i32], items: &mut Vec<i64>) {
        let room = &mut items.spare_capacity_mut()[..row.len()];
        let (head, rest) = row.split_at(room.as_ptr().align_offset(16).min(row.len()));
        let (fours, tail) = rest.as_chunks::<4>();
        // SAFETY: SSE2 is part of x86-64. One item is written for each of `row`, all within `room`,
        // and the vectors go to aligned places.
        unsafe {
            let mut out = room.as_mut_ptr().cast::<i64>();
            for &id in head {
                _mm_stream_si64(out, id.into());
                out = out.add(1);
            }
            for four in fours {
                let ids = _mm_loadu_si128(four.as_ptr().cast());
                let signs = _mm_srai_epi32::<31>(ids);
                _mm_stream_si128(out.cast(), _mm_unpacklo_epi32(ids, signs));
                _mm_stream_si128(out.add(2).cast(), _mm_unpackhi_epi32(ids, signs));
                out = out.add(4);
            }
            for (at, &id) in tail.iter().enumerate() {
                _mm_stream_si64(out.add(at), id.into());
            }
            items.set_len(items.len() + row.len());
        }
    }

    /// Waits for what was streamed into `data`.
    #[inline]
    pub fn settle(data: &Data) {
        if matches!(data, Data::I64(items) if items.len() >= super::LEAST_STREAMED) {
            // SAFETY: SSE is part of x86-64.
            unsafe { _mm_sfence() }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod stream {
    pub(crate) use crate::simd::widen;

    pub fn settle(_: &crate::Data) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_any_length_arrive_whole_with_or_without_room() {
        let sizes = (0..80).flat_map(|length| [(length, 3 * length), (length, length)]);
        for ((length, room), streams) in sizes.flat_map(|size| [(size, false), (size, true)]) {
            let (mut column, row) =
                (ColumnBuilder::new(DType::I64, room as usize), Vec::from_iter(-5..length - 5));
            column.streams = streams;
            (0..3).for_each(|_| column.push(&Data::I32(row.clone())).unwrap());
            assert_eq!(
                column.finish(),
                Data::I64(row.repeat(3).into_iter().map(i64::from).collect())
            );
        }
    }
}
