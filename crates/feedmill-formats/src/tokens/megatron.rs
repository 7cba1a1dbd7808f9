//! Megatron's `.idx`: a header, then each sequence's length, each one's offset in bytes, and the
//! sequence that each document starts with.

use std::ops::Range;

use feedmill_core::wording::{count, thousands};
use feedmill_core::{DType, Error, Result};
use feedmill_storage::{Object, RandomAccess, truncated};

use super::file::IdType;
use super::index::{disagrees, numbers};

const MAGIC: &[u8] = b"MMIDIDX\0\0";
const HEADER_BYTES: u64 = 34;

/// How many of the first sequences are held to their stated lengths.
const CHECKED_SEQUENCES: u64 = 256;

#[derive(Clone, Copy)]
pub(super) struct MegatronIndex {
    pub dtype: IdType,
    pub documents: u64,
    sequences: u64,
    /// The bytes of the ids.
    data_bytes: u64,
    /// Whether documents are split into sentences, or some have no sequence.
    pub is_split: bool,
}

impl MegatronIndex {
    /// Reads the header of `file`, which is the index of `data`. `None` if it is not Megatron's.
    pub fn open(file: &RandomAccess, data: &Object) -> Result<Option<MegatronIndex>> {
        let (object, head) = (&file.object, file.object.read(0..HEADER_BYTES)?);
        let refuse = |cause: String| Error::data(cause).in_file(&object.path);
        feedmill_core::text::refuse_pointer(&head).map_err(|error| error.in_file(&object.path))?;
        if !head.starts_with(MAGIC) {
            return Ok(None);
        } else if head.len() < HEADER_BYTES as usize {
            return Err(truncated().in_file(&object.path));
        }
        let number = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| head[at + byte]));
        let (version, sequences, bounds) = (number(9), number(18), number(26));
        let dtype = match head[17] {
            _ if version != 1 => {
                return Err(refuse(format!("the index has version {version}, not 1")));
            }
            1 => DType::U8,
            2 => DType::I8,
            3 => DType::I16,
            4 => DType::I32,
            5 => DType::I64,
            8 => DType::U16,
            code => return Err(refuse(format!("the index names type {code}, which holds no ids"))),
        };
        let size = u128::from(HEADER_BYTES) + 12 * u128::from(sequences) + 8 * u128::from(bounds);
        if size + u128::from(sequences) == object.size.into() && sequences > 0 {
            return Err(refuse(
                "the index is a multimodal one, whose sequences are not all text".into(),
            ));
        } else if size != object.size.into() || bounds == 0 {
            let cause = format!("its size does not fit its {}", count(sequences, "sequence"));
            return Err(refuse(format!("the index is damaged: {cause}")).hint("copy it again"));
        }
        let (dtype, documents, data_bytes) = (IdType(dtype), bounds - 1, data.size);
        let mut index = MegatronIndex { dtype, documents, sequences, data_bytes, is_split: true };
        index.check_sequences(file, 0..sequences.min(CHECKED_SEQUENCES))?;
        index.check_sequences(file, sequences.saturating_sub(1)..sequences)?;
        let first = index.first_sequences(file, 0..documents.min(CHECKED_SEQUENCES))?;
        index.is_split = documents != sequences || !first.iter().zip(0..).all(|(&is, at)| is == at);
        Ok(Some(index))
    }

    /// Checks that each of these `sequences` is as long as the index says.
    fn check_sequences(&self, file: &RandomAccess, sequences: Range<u64>) -> Result<()> {
        let mut lengths = vec![0; 4 * (sequences.end - sequences.start) as usize];
        file.read_at(HEADER_BYTES + 4 * sequences.start, &mut lengths)?;
        let offsets = self.offsets(file, sequences.clone())?;
        let lengths = lengths.as_chunks().0.iter().map(|&it| u64::from(u32::from_le_bytes(it)));
        for ((length, pair), number) in lengths.zip(offsets.windows(2)).zip(sequences.start + 1..) {
            let end = pair[0].saturating_add(length * self.dtype.size());
            let how = match number == self.sequences {
                _ if end == pair[1] => continue,
                true => {
                    format!("it lists {}, and there are {}", count(end, "byte"), thousands(pair[1]))
                }
                false => format!("sequence {number} does not end where the next one starts"),
            };
            return Err(disagrees(&file.object, how));
        }
        Ok(())
    }

    /// The byte at which each of these `sequences` starts, and then that at which the last one ends.
    fn offsets(&self, file: &RandomAccess, sequences: Range<u64>) -> Result<Vec<u64>> {
        let stored = (sequences.end + 1).min(self.sequences) - sequences.start;
        let start = HEADER_BYTES + 4 * self.sequences + 8 * sequences.start;
        let mut offsets = numbers(file, start, stored)?;
        offsets.extend((sequences.end == self.sequences).then_some(self.data_bytes));
        Ok(offsets)
    }

    /// As [`MegatronIndex::offsets`], in tokens.
    fn sequence_starts(&self, file: &RandomAccess, sequences: Range<u64>) -> Result<Vec<u64>> {
        let (mut starts, shift) = (self.offsets(file, sequences)?, self.dtype.size().ilog2());
        if starts.iter().fold(0, |bits, start| bits | start).trailing_zeros() < shift {
            return Err(disagrees(&file.object, "a sequence starts within an id"));
        }
        starts.iter_mut().for_each(|start| *start >>= shift);
        Ok(starts)
    }

    /// The sequence that each of these `documents` starts with, and the one after the last.
    fn first_sequences(&self, file: &RandomAccess, documents: Range<u64>) -> Result<Vec<u64>> {
        let start = HEADER_BYTES + 12 * self.sequences + 8 * documents.start;
        let firsts = numbers(file, start, documents.end - documents.start + 1)?;
        match firsts.is_sorted() && firsts[firsts.len() - 1] <= self.sequences {
            true => Ok(firsts),
            false => Err(disagrees(&file.object, "its documents name sequences that it lacks")),
        }
    }

    /// The token at which each of these `documents` starts, and then that at which the last one ends.
    pub fn document_starts(&self, file: &RandomAccess, documents: Range<u64>) -> Result<Vec<u64>> {
        if !self.is_split {
            return self.sequence_starts(file, documents);
        }
        let firsts = self.first_sequences(file, documents)?;
        let starts = self.sequence_starts(file, firsts[0]..firsts[firsts.len() - 1])?;
        Ok(firsts.iter().map(|sequence| starts[(sequence - firsts[0]) as usize]).collect())
    }

    /// The number of tokens up to the end of each sequence of one `document`.
    pub fn sentence_ends(&self, file: &RandomAccess, document: u64) -> Result<Vec<u32>> {
        let firsts = self.first_sequences(file, document..document + 1)?;
        let starts = self.sequence_starts(file, firsts[0]..firsts[1])?;
        Ok(starts[1..].iter().map(|end| end.saturating_sub(starts[0]) as u32).collect())
    }
}
