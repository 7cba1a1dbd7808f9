//! The `.npy` format: a header that is a Python dict, and then the items.

use feedmill_core::{DType, Data, Error, Result};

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

/// The type, the shape and the header's length, from a file's first bytes.
pub fn parse(head: &[u8]) -> Result<(DType, Vec<usize>, u64)> {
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
    let Some(&dtype) = DType::ALL.iter().find(|&&dtype| descr(dtype) == name) else {
        let names = feedmill_core::wording::list(DType::ALL.iter().map(|dtype| dtype.name()), "or");
        let error =
            Error::data(format!("arrays of the type `{}` are not read", name.escape_debug()));
        return Err(error.with_help(format!("save it as little-endian {names}")));
    };
    if !dict.contains("'fortran_order':False") && shape.len() > 1 {
        let error = Error::data("the array is in Fortran order, so its rows are not stored whole");
        return Err(error.hint("save `numpy.ascontiguousarray` of it"));
    }
    Ok((dtype, shape, (start + length) as u64))
}

macro_rules! little_endian {
    ($($tag:ident $ty:ident),*) => {
        /// Appends the items as they are stored.
        pub fn to_bytes(data: &Data, out: &mut Vec<u8>) {
            match data {
                Data::Bool(items) => out.extend(items.iter().map(|&item| u8::from(item))),
                $(Data::$tag(items) => out.extend(items.iter().flat_map(|item| item.to_le_bytes())),)*
            }
        }

        /// The items in stored `bytes`. On a little-endian machine this compiles to a copy.
        pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Data {
            match dtype {
                DType::Bool => Data::Bool(bytes.iter().map(|&byte| byte != 0).collect()),
                $(DType::$tag => {
                    Data::$tag(bytes.as_chunks().0.iter().map(|&b| $ty::from_le_bytes(b)).collect())
                })*
            }
        }
    };
}

little_endian!(U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, I64 i64, F32 f32, F64 f64);
