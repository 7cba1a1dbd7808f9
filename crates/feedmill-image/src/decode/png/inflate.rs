//! Gathers and inflates a PNG file's image data with libdeflate, in one call.

use std::borrow::Cow;
use std::ptr::null_mut;

use libdeflate_sys as sys;

/// The content of the `IDAT` chunks, if they follow each other and the file is whole.
fn gather(file: &[u8]) -> Option<Cow<'_, [u8]>> {
    let (mut rest, mut parts, mut ended) = (file.get(8..)?, Vec::new(), false);
    loop {
        let (length, after) = rest.split_first_chunk()?;
        let length = (u32::from_be_bytes(*length) as usize).checked_add(4)?;
        let (chunk, after) = after.split_at_checked(length)?;
        let sum;
        (sum, rest) = after.split_first_chunk()?;
        match chunk.split_at(4) {
            (b"IEND", _) => break,
            (b"IDAT", data) => {
                // SAFETY: it reads exactly the chunk.
                let found = unsafe { sys::libdeflate_crc32(0, chunk.as_ptr().cast(), length) };
                if ended || found != u32::from_be_bytes(*sum) {
                    return None;
                }
                parts.push(data);
            }
            // Only a chunk whose name starts in lower case may be passed over.
            (name, _) if !parts.is_empty() && !name[0].is_ascii_lowercase() => return None,
            _ => ended = !parts.is_empty(),
        }
    }
    Some(if let [only] = parts[..] { only.into() } else { parts.concat().into() })
}

/// The filtered rows, if they are exactly `length` bytes, and then `slack` zeros.
pub fn inflate(file: &[u8], length: usize, slack: usize) -> Option<Vec<u8>> {
    let stream = gather(file)?;
    // The chunks' checksums cover the stream, so its own is not worked out.
    let &[method, flags, ref deflated @ .., _, _, _, _] = &*stream else { return None };
    let is_zlib = method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31);
    // Deflate gives at most 1032 bytes for one.
    if !is_zlib || flags & 0x20 != 0 || length / 1032 > deflated.len() {
        return None;
    }
    let (mut rows, mut taken) = (Vec::<u8>::with_capacity(length + slack), 0);
    // SAFETY: each pointer comes with its length. Given no place for a count of the bytes written,
    // the library succeeds only if it has written all of `length`.
    unsafe {
        let inflater = Some(sys::libdeflate_alloc_decompressor()).filter(|it| !it.is_null())?;
        let outcome = sys::libdeflate_deflate_decompress_ex(
            inflater,
            deflated.as_ptr().cast(),
            deflated.len(),
            rows.as_mut_ptr().cast(),
            length,
            &mut taken,
            null_mut(),
        );
        sys::libdeflate_free_decompressor(inflater);
        if outcome != sys::libdeflate_result_LIBDEFLATE_SUCCESS {
            return None;
        }
        rows.set_len(length);
    }
    rows.resize(length + slack, 0);
    (taken == deflated.len()).then_some(rows)
}
