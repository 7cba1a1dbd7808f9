//! A document's token ids, wherever they lie.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use feedmill_core::DType;
use feedmill_core::simd::append;

pub(crate) enum TokenIds<'a> {
    Decoded(Cow<'a, [i32]>),
    /// As a written data set stores them, little-endian.
    U16(Bytes),
    I32(Bytes),
}

impl TokenIds<'_> {
    /// What wraps stored ids of this type, if they can be used as they are.
    pub fn of_stored(dtype: DType) -> Option<fn(Bytes) -> TokenIds<'static>> {
        match dtype {
            DType::U16 => Some(TokenIds::U16),
            DType::I32 => Some(TokenIds::I32),
            _ => None,
        }
    }

    /// All of their bytes, and how many make an id.
    #[inline(always)]
    fn stored(&self) -> (&[u8], usize) {
        match self {
            TokenIds::Decoded(ids) => (bytemuck::cast_slice(ids), 4),
            TokenIds::U16(bytes) => (bytes, 2),
            TokenIds::I32(bytes) => (bytes, 4),
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        match self.stored() {
            (bytes, 2) => bytes.len() / 2,
            (bytes, _) => bytes.len() / 4,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of as much of `range` as there is.
    #[inline(always)]
    pub fn bytes(&self, range: &Range<usize>) -> &[u8] {
        let (bytes, width) = self.stored();
        bytes.get(range.start * width..bytes.len().min(range.end * width)).unwrap_or_default()
    }

    #[inline(always)]
    pub fn append(&self, range: Range<usize>, out: &mut Vec<i32>) {
        match self {
            TokenIds::Decoded(ids) => out.extend_from_slice(&ids[range]),
            TokenIds::U16(_) => {
                let ids = self.bytes(&range).as_chunks().0;
                append(out, ids.len(), move |at| u16::from_le_bytes(ids[at]).into());
            }
            TokenIds::I32(_) => {
                let ids = self.bytes(&range).as_chunks().0;
                append(out, ids.len(), move |at| i32::from_le_bytes(ids[at]));
            }
        }
    }
}
