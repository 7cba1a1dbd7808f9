//! One file of ids, with what says where its documents are.

use std::ops::Range;
use std::path::Path;

use feedmill_core::simd::append;
use feedmill_core::wording::{count, thousands};
use feedmill_core::{DType, Error, Result};
use feedmill_storage::{Object, RandomAccess};

use super::index::Index;

/// How many of a file's first ids are kept, to judge it by.
const HEAD_TOKENS: u64 = 1024;

/// No vocabulary has this many ids, while two 16-bit ones that are read as one nearly always make more.
const BEYOND_ANY_VOCABULARY: i32 = 1 << 24;

/// A type that ids are stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdType(pub(super) DType);

impl IdType {
    /// `None` for a type that holds no whole numbers.
    pub fn new(dtype: DType) -> Option<IdType> {
        (!dtype.is_float() && dtype != DType::Bool).then_some(IdType(dtype))
    }

    /// The bytes of one id.
    pub fn size(self) -> u64 {
        self.0.size() as u64
    }

    /// Appends the ids in `bytes`. One that `int32` cannot hold becomes negative.
    #[inline]
    pub fn widen(self, bytes: &[u8], out: &mut Vec<i32>) {
        #[inline(always)]
        fn each<const N: usize>(bytes: &[u8], out: &mut Vec<i32>, id: impl Fn([u8; N]) -> i32) {
            let ids = bytes.as_chunks().0;
            append(out, ids.len(), move |at| id(ids[at]));
        }
        match self.0 {
            DType::U16 => each(bytes, out, |id| u16::from_le_bytes(id).into()),
            DType::I16 => each(bytes, out, |id| i16::from_le_bytes(id).into()),
            DType::I32 | DType::U32 => each(bytes, out, i32::from_le_bytes),
            DType::I64 => each(bytes, out, |id| i64::from_le_bytes(id).try_into().unwrap_or(-1)),
            DType::I8 => each(bytes, out, |id| i8::from_le_bytes(id).into()),
            _ => each(bytes, out, |[id]| id.into()),
        }
    }
}

/// What says where a file's documents are.
pub(super) enum Bounds {
    Indexed(Index),
    /// Each ends with the source's end token, if that is known.
    Ended,
    /// Each starts with this id.
    Opened(i32),
}

/// One file of ids.
pub struct TokenFile {
    ids: RandomAccess,
    /// The bytes before the ids.
    header: u64,
    pub(super) dtype: IdType,
    pub(super) tokens: u64,
    pub(super) bounds: Bounds,
    /// A byte for each token, which is 0 where it has no loss.
    pub(super) mask: Option<RandomAccess>,
    /// Its first ids.
    pub(super) head: Vec<i32>,
}

impl TokenFile {
    /// The ids that follow so many bytes of `header` in `object`.
    pub(super) fn new(object: Object, header: u64, dtype: IdType) -> Result<TokenFile> {
        let bytes = object.size.saturating_sub(header);
        if !bytes.is_multiple_of(dtype.size()) {
            let (bytes, name) = (count(bytes, "byte"), dtype.0.name());
            let error = Error::data(format!("its {bytes} are no whole number of `{name}` ids"));
            return Err(error.in_file(&object.path).hint("check `dtype`, or copy the file again"));
        }
        let (tokens, mut head) = (bytes / dtype.size(), Vec::new());
        dtype.widen(&object.read(header..header + HEAD_TOKENS * dtype.size())?, &mut head);
        let ids = RandomAccess::new(object);
        Ok(TokenFile { ids, header, dtype, tokens, bounds: Bounds::Ended, mask: None, head })
    }

    /// A shard that Feedmill wrote as `.npy`: its `ids`, and the `offsets` of so many `documents`. Both
    /// have a `header` of so many bytes.
    pub(crate) fn written(
        [ids, offsets]: [Object; 2],
        header: u64,
        dtype: IdType,
        documents: u64,
    ) -> Result<TokenFile> {
        let file = TokenFile::new(ids, header, dtype)?;
        let index = Index::of_starts(offsets, header, documents, file.tokens);
        Ok(file.indexed_by(index))
    }

    pub(super) fn indexed_by(self, index: Index) -> TokenFile {
        TokenFile { bounds: Bounds::Indexed(index), ..self }
    }

    /// Refuses a type that nothing in the file states, if the first ids show it to be wrong.
    pub(super) fn check_dtype(&self) -> Result<()> {
        let pairs = self.head.as_chunks::<2>().0;
        let are_halves = pairs.len() >= 32
            && pairs.iter().all(|[_, high]| *high < 16)
            && pairs.iter().filter(|[low, _]| *low >= 16).count() > pairs.len() / 2;
        let (cause, likely) =
            match self.head.iter().find(|id| !(0..BEYOND_ANY_VOCABULARY).contains(id)) {
                _ if self.dtype.size() == 2 && are_halves => {
                    ("every second id is next to 0".into(), "uint32")
                }
                Some(id) if self.dtype.size() > 2 => {
                    (format!("it has the id {}", thousands(id.cast_unsigned().into())), "uint16")
                }
                _ => return Ok(()),
            };
        let cause = format!("the file does not hold `{}` ids: {cause}", self.dtype.0.name());
        Err(Error::data(cause).in_file(self.path()).with_help(format!("try `dtype=\"{likely}\"`")))
    }

    /// Takes `mask` as the file's loss mask.
    pub(super) fn set_mask(&mut self, mask: Option<Object>) -> Result<()> {
        if let Some(mask) = mask.as_ref().filter(|mask| mask.size != self.tokens) {
            let (bytes, tokens) = (count(mask.size, "byte"), count(self.tokens, "token"));
            let error = Error::data(format!("the loss mask has {bytes} for {tokens}"));
            return Err(error.in_file(&mask.path));
        }
        self.mask = mask.map(RandomAccess::new);
        Ok(())
    }

    /// The file of the ids.
    pub fn object(&self) -> &Object {
        &self.ids.object
    }

    pub(super) fn path(&self) -> &Path {
        &self.ids.object.path
    }

    pub(super) fn index(&self) -> Option<&Index> {
        if let Bounds::Indexed(index) = &self.bounds { Some(index) } else { None }
    }

    /// The stored form of these `tokens`, at the start of `buffer`, which only ever grows.
    pub(super) fn read<'a>(&self, tokens: Range<u64>, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let bytes = ((tokens.end - tokens.start) * self.dtype.size()) as usize;
        buffer.resize(buffer.len().max(bytes), 0);
        self.ids.read_at(self.header + tokens.start * self.dtype.size(), &mut buffer[..bytes])?;
        Ok(&buffer[..bytes])
    }

    /// The ids of these `tokens`.
    pub(super) fn ids(&self, tokens: Range<u64>) -> Result<Vec<i32>> {
        if let Some(known) = self.head.get(tokens.start as usize..tokens.end as usize) {
            return Ok(known.into());
        }
        let mut ids = Vec::new();
        self.dtype.widen(self.read(tokens, &mut Vec::new())?, &mut ids);
        Ok(ids)
    }

    /// For each of these `tokens`, whether it has a loss.
    pub(super) fn loss_mask(&self, tokens: Range<u64>) -> Result<Vec<bool>> {
        let mut bytes = vec![1; (tokens.end - tokens.start) as usize];
        self.mask.iter().try_for_each(|mask| mask.read_at(tokens.start, &mut bytes))?;
        Ok(bytes.into_iter().map(|byte| byte != 0).collect())
    }
}
