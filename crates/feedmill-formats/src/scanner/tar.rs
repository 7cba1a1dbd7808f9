//! Finds WebDataset's samples: runs of tar members whose names agree up to the first dot.
//!
//! A sample belongs to the range that holds the header of the member before it. Damage joins the
//! samples on its two sides into one bad record, since either may have lost a member to it.

use std::io::Read;
use std::ops::Range;

use feedmill_core::Error;
use tar::{EntryType, Header, PaxExtensions};

use super::Scanner;
use crate::piece::Entry;

pub(crate) const BLOCK: usize = 512;

/// How far before its header a member's long name may start, and so where a range's reader starts.
pub(super) const LOOK_BEHIND: usize = 16 << 10;

pub(crate) struct Member {
    pub name: Vec<u8>,
    pub kind: EntryType,
    /// Where its own header is, after those that extend it.
    header: usize,
    pub data: Range<usize>,
}

/// What starts at some block of an archive.
pub(crate) enum Step {
    Member(Member),
    Zeros,
    Damage,
    /// It takes this many bytes to tell.
    Short(usize),
}

impl Member {
    /// The sample's key and the field's name, unless WebDataset passes over such a member.
    pub fn key(&self) -> Option<(&[u8], &[u8])> {
        use EntryType::{Continuous, GNUSparse, Link, Regular, Symlink};
        let base = memchr::memrchr(b'/', &self.name).map_or(0, |slash| slash + 1);
        let dot = base + memchr::memchr(b'.', &self.name[base..]).filter(|&dot| dot > 0)?;
        let top = self.name.split(|&byte| byte == b'/').next()?;
        let is_meta = top.len() >= 4 && top.starts_with(b"__") && top.ends_with(b"__");
        let is_file = matches!(self.kind, Regular | Continuous | GNUSparse | Link | Symlink);
        (is_file && !is_meta).then(|| (&self.name[..dot], &self.name[dot + 1..]))
    }

    /// Where what follows it starts, in bytes that start at a block.
    pub fn next(&self) -> usize {
        self.header + BLOCK + self.data.len().next_multiple_of(BLOCK)
    }
}

/// The header that `bytes` start with, if it has its checksum, and its signature or the zeros
/// that a v7 archive has in that place.
pub(crate) fn header(bytes: &[u8]) -> Option<&Header> {
    let is_marked = |mark: &[u8]| mark.starts_with(b"ustar") || mark == [0; 8];
    let block = bytes.get(..BLOCK).filter(|block| is_marked(&block[257..265]))?;
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    let header = Header::from_byte_slice(block);
    (header.cksum().ok()? == sum(block) - sum(&block[148..156]) + sum(&[b' '; 8])).then_some(header)
}

pub(crate) fn step(bytes: &[u8], start: usize) -> Step {
    let (mut at, mut name, mut long_size) = (start, None, None);
    let (mut is_sparse, mut sparse_name) = (false, None);
    loop {
        let Some(block) = bytes.get(at..at + BLOCK) else { return Step::Short(at + BLOCK) };
        let Some((header, size)) = header(block).and_then(|h| Some((h, h.entry_size().ok()?)))
        else {
            let zeros = at == start && block.iter().all(|&byte| byte == 0);
            return if zeros { Step::Zeros } else { Step::Damage };
        };
        let kind = header.entry_type();
        let extends =
            kind.is_gnu_longname() || kind.is_gnu_longlink() || kind.is_pax_local_extensions();
        let size = long_size.filter(|_| !extends).unwrap_or(size).min(1 << 48) as usize;
        let data = at + BLOCK..at + BLOCK + size;
        if !extends {
            let name = sparse_name.or(name).unwrap_or_else(|| header.path_bytes().into_owned());
            let kind = if is_sparse { EntryType::GNUSparse } else { kind };
            return Step::Member(Member { name, kind, header: at, data });
        }
        at += BLOCK + size.next_multiple_of(BLOCK);
        if at - start > LOOK_BEHIND {
            return Step::Damage;
        }
        let Some(data) = bytes.get(data) else { return Step::Short(at) };
        if kind.is_gnu_longname() {
            name = data.split(|&byte| byte == 0).next().map(<[u8]>::to_vec);
        }
        for extension in PaxExtensions::new(data).filter(|_| kind.is_pax_local_extensions()) {
            let Ok(extension) = extension else { continue };
            match extension.key_bytes() {
                b"path" => name = Some(extension.value_bytes().to_vec()),
                b"size" => long_size = extension.value().ok().and_then(|size| size.parse().ok()),
                b"GNU.sparse.name" => sparse_name = Some(extension.value_bytes().to_vec()),
                // The data of such a member lacks its holes, and may start with a map of them.
                key => is_sparse |= key.starts_with(b"GNU.sparse."),
            }
        }
    }
}

impl<R: Read> Scanner<R> {
    /// What starts at the scan's place; [`Step::Short`] only at the end of the file.
    fn tar_step(&mut self) -> Step {
        loop {
            match step(&self.buffer, self.at) {
                Step::Short(needed) if self.holds(needed) => {}
                step => return step,
            }
        }
    }

    /// Passes over the sample of the first member whose header is in `range`.
    pub(super) fn enter_tar(&mut self, range: Range<u64>) {
        self.owner = u64::MAX;
        while self.offset() < range.end {
            self.at = match self.tar_step() {
                Step::Member(member)
                    if member.key().is_some()
                        && self.base + member.header as u64 >= range.start =>
                {
                    self.owner = 0;
                    self.next_sample(u64::MAX);
                    return self.faults.clear();
                }
                Step::Member(member) if member.next() < self.buffer.len() => member.next(),
                Step::Zeros | Step::Damage => self.at + BLOCK,
                _ => return,
            };
        }
    }

    pub(super) fn next_sample(&mut self, end: u64) -> Option<Entry> {
        let (mut start, mut key, mut fault) = (None, None::<Vec<u8>>, None);
        let mut closed = false;
        while start.is_some() || self.owner < end {
            if start.is_none() {
                self.begin();
            }
            let step = self.tar_step();
            let next = match &step {
                Step::Member(member) => {
                    if let Some((own, _)) = member.key() {
                        if key.as_ref().is_some_and(|key| key != own) {
                            break;
                        }
                        (key, self.owner) = (Some(own.into()), self.base + member.header as u64);
                        start.get_or_insert(self.at);
                    }
                    member.next()
                }
                Step::Damage => {
                    let cause = format!("the tar header at byte {} is damaged", self.offset() + 1);
                    (key, fault) = (None, fault.or(Some(Error::data(cause))));
                    start.get_or_insert(self.at);
                    self.at + BLOCK
                }
                Step::Zeros => self.at + BLOCK,
                Step::Short(needed) => *needed,
            };
            if let Some(next) = self.reach(next) {
                (self.at, closed) = (next, matches!(step, Step::Zeros));
                continue;
            }
            self.owner = u64::MAX;
            self.failure.is_none().then_some(())?;
            // Without the zeros that close an archive, there may have been more members.
            if !closed || self.buffer[self.at..].iter().any(|&byte| byte != 0) {
                fault = Some(Error::data("the tar archive is truncated at this sample"));
                start.get_or_insert(self.at);
            }
            self.at = self.buffer.len();
            break;
        }
        Some(self.numbered(start?..self.at, fault.map(|fault| fault.hint("copy the file again"))))
    }
}
