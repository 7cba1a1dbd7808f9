//! The `.npy` format: a header that is a Python dict, and then the items.

use feedmill_core::{DType, Data, Error, Result};

use crate::items::ItemType;

const MAGIC: &[u8] = b"\x93NUMPY";

/// The length of every header that Feedmill writes.
pub const HEADER_BYTES: usize = 256;

/// NumPy's own limit on a header that it reads.
pub const MOST_HEADER_BYTES: u64 = 10_240;

fn descr(dtype: DType) -> String {
    let order = if dtype.size() == 1 { '|' } else { '<' };
    format!("{order}{}{}", &dtype.name()[..1], dtype.size())
}

/// The header for an array of this type and shape.
pub fn header(dtype: DType, shape: &[usize]) -> Vec<u8> {
    let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
    let dict =
        format!("{{'descr': '{}', 'fortran_order': False, 'shape': ({sizes})}}", descr(dtype));
    let length = HEADER_BYTES - 10;
    let dict = format!("{dict:0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), dict.as_bytes()].concat()
}

/// How a file stores its items.
#[derive(Clone, Copy)]
pub struct ItemLayout {
    pub items: ItemType,
    pub is_big_endian: bool,
    /// Whether the first axis varies fastest, so that a row's items lie apart.
    pub is_fortran: bool,
    /// Where in the file the items start.
    pub start: u64,
}

impl ItemLayout {
    /// How Feedmill writes arrays of `dtype`.
    pub fn written(dtype: DType) -> ItemLayout {
        let items = ItemType::Plain(dtype);
        ItemLayout { items, is_big_endian: false, is_fortran: false, start: HEADER_BYTES as u64 }
    }
}

/// The type that a header spells as `f4` or the like, after the mark of its byte order.
fn item_type(code: &str) -> Option<ItemType> {
    let has_code = |&dtype: &DType| descr(dtype)[1..] == *code;
    match code {
        "f2" => Some(ItemType::Float16),
        "u8" => Some(ItemType::UInt64),
        _ => DType::ALL.iter().copied().find(has_code).map(ItemType::Plain),
    }
}

/// Whether a file's first bytes start a header.
pub fn is_in(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// The layout of the items and the array's shape, from a file's first bytes.
pub fn parse(head: &[u8]) -> Result<(ItemLayout, Vec<usize>)> {
    feedmill_core::text::refuse_pointer(head)?;
    let damaged = || Error::data("this is no `.npy` file, or its header is damaged");
    let (start, length) = match head.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0]) as usize),
        Some(&[2 | 3, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(damaged()),
    };
    let dict = String::from_utf8_lossy(head[start..].get(..length).ok_or_else(damaged)?);
    let dict = dict.replace(' ', "").replace('"', "'");
    let value = |key: &str, end: char| dict.split_once(key)?.1.split(end).next();
    let sizes = value("'shape':(", ')').ok_or_else(damaged)?.split_terminator(',');
    let shape: Vec<usize> =
        sizes.map(str::parse).collect::<Result<_, _>>().map_err(|_| damaged())?;
    let name = value("'descr':'", '\'').unwrap_or("structured");
    let Some(items) = name.strip_prefix(['<', '>', '|']).and_then(item_type) else {
        let error =
            Error::data(format!("arrays of the type `{}` are not read", name.escape_debug()));
        return Err(error.hint("save truth values, whole numbers, or floats of up to 64 bits"));
    };
    let is_fortran =
        match value("'fortran_order':", ',').map(|word| word.trim_end_matches(['}', '\n'])) {
            Some("True") => shape.len() > 1,
            Some("False") => false,
            _ => return Err(damaged()),
        };
    let (is_big_endian, start) = (name.starts_with('>'), (start + length) as u64);
    Ok((ItemLayout { items, is_big_endian, is_fortran, start }, shape))
}

macro_rules! little_endian {
    ($($tag:ident),*) => {
        /// Appends the items as they are stored.
        pub fn to_bytes(data: &Data, out: &mut Vec<u8>) {
            match data {
                Data::Bool(items) => out.extend(items.iter().map(|&item| u8::from(item))),
                $(Data::$tag(items) => out.extend(items.iter().flat_map(|item| item.to_le_bytes())),)*
            }
        }
    };
}

little_endian!(U8, I8, U16, I16, U32, I32, I64, F32, F64);
