//! Finds the orientation in a file's metadata: in its EXIF block, or else in its XMP packet.
//!
//! Those are the places where Pillow looks. Broken metadata says nothing: the pixels are still good.

use std::borrow::Cow;

use super::{ImageFormat, jpeg, tiff};

const EXIF_START: &[u8] = b"Exif\0\0";
const XMP_START: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";
const ORIENTATION_TAG: u32 = 0x112;
/// A PNG's text is not inflated past this many bytes.
const MOST_TEXT: usize = 1 << 20;

/// The value of the orientation tag, if the file has one.
pub(super) fn orientation_tag(file: &[u8], format: ImageFormat, page: usize) -> Option<u32> {
    match format {
        ImageFormat::Jpeg => {
            let find = |start| jpeg::metadata(file).find_map(|body| body.strip_prefix(start));
            find(EXIF_START).and_then(in_exif).or_else(|| in_xmp(find(XMP_START)?))
        }
        ImageFormat::Png => {
            let exif = png_chunks(file).find(|(name, _)| name == b"eXIf");
            let exif = exif.map(|(_, body)| Cow::Borrowed(body));
            let exif = exif.or_else(|| from_hex(&png_text(file, b"Raw profile type exif\0")?));
            exif.and_then(|exif| in_exif(&exif))
                .or_else(|| in_xmp(&png_text(file, b"XML:com.adobe.xmp\0")?))
        }
        ImageFormat::WebP => {
            let find = |wanted| webp_chunks(file).find(|(name, _)| name == wanted);
            let exif = find(b"EXIF").and_then(|(_, body)| in_exif(body));
            exif.or_else(|| in_xmp(find(b"XMP ")?.1))
        }
        ImageFormat::Tiff => tiff::orientation_tag(file, page),
        ImageFormat::Gif | ImageFormat::Bmp => None,
    }
}

/// An EXIF block is laid out as a TIFF file, whose first directory has the tag.
fn in_exif(block: &[u8]) -> Option<u32> {
    let block = block.strip_prefix(EXIF_START).unwrap_or(block);
    let is_little = match block.first_chunk()? {
        b"II" => true,
        b"MM" => false,
        _ => return None,
    };
    let number = |at: usize, length: usize| {
        let bytes = block.get(at..)?.get(..length)?.iter();
        let push = |number: u32, byte: &u8| number << 8 | u32::from(*byte);
        Some(if is_little { bytes.rfold(0, push) } else { bytes.fold(0, push) })
    };
    let directory = number(4, 4)? as usize;
    let mut entries = (0..number(directory, 2)? as usize).map(|at| directory + 2 + 12 * at);
    let entry = entries.find(|&entry| number(entry, 2) == Some(ORIENTATION_TAG))?;
    // The types of unsigned numbers of two and of four bytes.
    match number(entry + 2, 2)? {
        3 => number(entry + 8, 2),
        4 => number(entry + 8, 4),
        _ => None,
    }
}

pub(super) fn in_xmp(packet: &[u8]) -> Option<u32> {
    const NAME: &[u8] = b"tiff:Orientation";
    memchr::memmem::find_iter(packet, NAME).find_map(|at| match packet[at + NAME.len()..] {
        [b'=', b'"', digit, ..] | [b'>', digit, ..] => char::from(digit).to_digit(10),
        _ => None,
    })
}

/// The name and the body of each chunk, also of those after the pixels.
fn png_chunks(file: &[u8]) -> impl Iterator<Item = ([u8; 4], &[u8])> {
    let mut rest = file.get(8..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk()?;
        let (name, after) = after.split_first_chunk()?;
        let (body, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        rest = after.get(4..)?;
        (name != b"IEND").then_some((*name, body))
    })
}

/// The text under a `keyword`, which ends with its zero byte.
fn png_text<'a>(file: &'a [u8], keyword: &[u8]) -> Option<Cow<'a, [u8]>> {
    let inflate = |text| fdeflate::decompress_to_vec_bounded(text, MOST_TEXT).ok().map(Cow::Owned);
    png_chunks(file).find_map(|(name, body)| match (&name, body.strip_prefix(keyword)?) {
        (b"tEXt", text) => Some(text.into()),
        (b"zTXt", [_, text @ ..]) => inflate(text),
        (b"iTXt", [compressed, _, rest @ ..]) => {
            // A language and a translated keyword come first.
            let text = rest.splitn(3, |&byte| byte == 0).nth(2)?;
            if *compressed == 0 { Some(text.into()) } else { inflate(text) }
        }
        _ => None,
    })
}

/// The bytes of a profile as ImageMagick writes it: three lines of heading, then hexadecimal.
fn from_hex(text: &[u8]) -> Option<Cow<'static, [u8]>> {
    let hex = text.splitn(4, |&byte| byte == b'\n').nth(3)?;
    let digits: Vec<_> = hex.iter().filter_map(|&byte| char::from(byte).to_digit(16)).collect();
    Some(digits.as_chunks().0.iter().map(|[high, low]| (high << 4 | low) as u8).collect())
}

fn webp_chunks(file: &[u8]) -> impl Iterator<Item = ([u8; 4], &[u8])> {
    let mut rest = file.get(12..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (name, after) = rest.split_first_chunk()?;
        let (length, after) = after.split_first_chunk()?;
        let (body, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        rest = after.get(body.len() % 2..).unwrap_or_default();
        Some((*name, body))
    })
}
