//! Mends the checksums in an input, which would otherwise hide all that lies behind them.

use highway::{HighwayHash, HighwayHasher};

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    bytes.get(at..)?.first_chunk().map(|word| u64::from_le_bytes(*word) as usize)
}

fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// Returns whether a sound header also lies where no record starts.
pub fn tfrecord(file: &mut [u8]) -> bool {
    let (mut at, mut headers) = (0, 0);
    while let Some(header) = file.get_mut(at..at + 12) {
        let sum = masked_crc(&header[..8]);
        header[8..].copy_from_slice(&sum);
        headers += 1;
        let length = word(header, 0).unwrap_or(0).min(1 << 32);
        let Some(rest) = file.get_mut(at + 12..at + 16 + length) else { break };
        let sum = masked_crc(&rest[..length]);
        rest[length..].copy_from_slice(&sum);
        at += 16 + length;
    }
    let is_header = |bytes: &&[u8]| bytes[8..] == masked_crc(&bytes[..8]);
    file.windows(12).filter(is_header).count() > headers
}

pub fn tar(file: &mut [u8]) {
    for header in file.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
}

pub fn png(file: &mut [u8]) {
    let mut at = 8;
    while let Some(&length) = file.get(at..).and_then(|rest| rest.first_chunk::<4>()) {
        let end = at + 8 + u32::from_be_bytes(length) as usize;
        if end + 4 > file.len() {
            break;
        }
        let sum = crc_fast::crc32_iso_hdlc(&file[at + 4..end]);
        file[end..end + 4].copy_from_slice(&sum.to_be_bytes());
        at = end + 4;
    }
}

/// Mends the chunk at the start of `bytes`, and gives its length.
fn chunk(bytes: &mut [u8]) -> Option<usize> {
    let [a, b] = [*b"Riegeli/", *b"records\n"].map(u64::from_le_bytes);
    let hash = |bytes: &[u8]| HighwayHasher::new(highway::Key([a, b, a, b])).hash64(bytes);
    let end = word(bytes, 8)?.checked_add(40)?;
    let sum = hash(bytes.get(40..end)?);
    bytes[16..24].copy_from_slice(&sum.to_le_bytes());
    let sum = hash(&bytes[8..40]);
    bytes[..8].copy_from_slice(&sum.to_le_bytes());
    Some(end)
}

/// The ArrayRecord file that starts with `chunks`, the last of which is taken for its index.
pub fn array_record(chunks: &[u8]) -> Vec<u8> {
    const BLOCK: usize = 64 << 10;
    let (mut file, mut index, mut next) = (chunks.to_vec(), 64, 64);
    while let Some(length) = file.get_mut(next..).and_then(chunk) {
        (index, next) = (next, next + length);
    }
    // The last block holds one record: where the index is, and the format's mark.
    let varint = |number: u64| {
        (0..10).map(move |at| (number >> (7 * at)) as u8 & 0x7f | if at < 9 { 0x80 } else { 0 })
    };
    let mut data = vec![0, 1, 22];
    data.extend([8].into_iter().chain(varint(index as u64)));
    data.extend([16].into_iter().chain(varint(0x7193_0e70_4fda_e05e)));
    let header = [0, data.len() as u64, 0, 1 << 8 | u64::from(b'r'), 22].map(u64::to_le_bytes);
    file.resize(BLOCK + 24, 0);
    file.extend(header.concat().into_iter().chain(data));
    chunk(&mut file[BLOCK + 24..]);
    file.resize(2 * BLOCK, 0);
    file
}
