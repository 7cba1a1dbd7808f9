//! Parses the headers of a tar archive into its members.

use std::ops::Range;

use feedmill_core::{Error, Result};
use tar::{EntryType, Header, PaxExtensions};

pub(crate) const BLOCK: usize = 512;

/// How far before its header a member's long name may start, and so where a range's reader starts.
pub(crate) const LOOK_BEHIND: usize = 16 << 10;

pub(crate) struct Member {
    pub name: Vec<u8>,
    pub kind: EntryType,
    /// Where the member's own header is, after those that extend it.
    pub header: usize,
    pub data: Range<usize>,
}

/// What starts at some block of an archive.
pub(crate) enum TarItem {
    Member(Member),
    Zeros,
    Damage,
    /// The bytes must reach this length to show what starts here.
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

    /// Where the next item starts, in bytes that start at a block.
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

pub(crate) fn item_at(bytes: &[u8], start: usize) -> TarItem {
    let (mut at, mut name, mut long_size) = (start, None, None);
    let (mut is_sparse, mut sparse_name) = (false, None);
    loop {
        let Some(block) = bytes.get(at..at + BLOCK) else { return TarItem::Short(at + BLOCK) };
        let Some((header, size)) = header(block).and_then(|h| Some((h, h.entry_size().ok()?)))
        else {
            let zeros = at == start && block.iter().all(|&byte| byte == 0);
            return if zeros { TarItem::Zeros } else { TarItem::Damage };
        };
        let kind = header.entry_type();
        let extends =
            kind.is_gnu_longname() || kind.is_gnu_longlink() || kind.is_pax_local_extensions();
        let size = long_size.filter(|_| !extends).unwrap_or(size).min(1 << 48) as usize;
        let data = at + BLOCK..at + BLOCK + size;
        if !extends {
            let name = sparse_name.or(name).unwrap_or_else(|| header.path_bytes().into_owned());
            let kind = if is_sparse { EntryType::GNUSparse } else { kind };
            return TarItem::Member(Member { name, kind, header: at, data });
        }
        at += BLOCK + size.next_multiple_of(BLOCK);
        if at - start > LOOK_BEHIND {
            return TarItem::Damage;
        }
        let Some(data) = bytes.get(data) else { return TarItem::Short(at) };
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

/// Refuses a file whose first bytes of content are none of a tar archive.
pub(crate) fn check_tar(head: &[u8]) -> Result<()> {
    let is_tar = |block: &[u8]| header(block).is_some() || block.iter().all(|&byte| byte == 0);
    if head.len() < BLOCK || head.chunks(BLOCK).any(is_tar) {
        return Ok(());
    }
    Err(Error::data("this is no tar archive, or its start is damaged").hint("copy the file again"))
}
