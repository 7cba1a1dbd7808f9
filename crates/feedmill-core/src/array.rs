//! Dense arrays in row-major order, and checked conversion between their element types.

use std::fmt;

use smallvec::SmallVec;

use crate::{Error, Result};

/// A type that an [`Array`] can hold.
pub trait Element: Copy + Default + PartialEq + fmt::Debug + Send + Sync + 'static {
    /// The tag of this type.
    const DTYPE: DType;
    /// Wraps a vector of this type.
    fn wrap(items: Vec<Self>) -> Data;
    /// The items of `data`, if they have this type.
    fn items(data: &Data) -> Option<&Vec<Self>>;
    /// The items of `data`, if they have this type.
    fn items_mut(data: &mut Data) -> Option<&mut Vec<Self>>;
    /// Converts as `as` does.
    fn to_i64(self) -> i64;
    /// Converts as `as` does.
    fn to_f64(self) -> f64;
    /// Converts as `as` does.
    fn from_i64(value: i64) -> Self;
    /// Converts as `as` does.
    fn from_f64(value: f64) -> Self;
}

macro_rules! element_types {
    ($($tag:ident $ty:ident $name:literal,)*) => {
        /// The element type of an array.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum DType { $(#[doc = $name] $tag,)* }

        /// The items of an array.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Data { $(#[doc = $name] $tag(Vec<$ty>),)* }

        impl DType {
            /// Every element type.
            pub const ALL: &[DType] = &[$(DType::$tag,)*];

            /// NumPy's name for the type.
            pub fn name(self) -> &'static str {
                match self { $(DType::$tag => $name,)* }
            }

            /// Bytes an element.
            pub fn size(self) -> usize {
                match self { $(DType::$tag => size_of::<$ty>(),)* }
            }
        }

        impl Data {
            /// No items yet, with room for `capacity`.
            pub fn with_capacity(dtype: DType, capacity: usize) -> Data {
                match dtype { $(DType::$tag => Data::$tag(Vec::with_capacity(capacity)),)* }
            }

            /// The items that `bytes` hold in little-endian order, unless the last is cut short.
            pub fn from_le_bytes(dtype: DType, bytes: &[u8]) -> Option<Data> {
                match dtype { $(DType::$tag => match bytes.as_chunks() {
                    (items, []) => Some(Data::$tag(items.iter().map(from_le_bytes!($ty)).collect())),
                    _ => None,
                },)* }
            }

            /// The type of the items.
            pub fn dtype(&self) -> DType {
                match self { $(Data::$tag(_) => DType::$tag,)* }
            }
        }

        $(impl Element for $ty {
            const DTYPE: DType = DType::$tag;
            #[inline]
            fn wrap(items: Vec<Self>) -> Data { Data::$tag(items) }
            #[inline]
            fn items(data: &Data) -> Option<&Vec<Self>> {
                if let Data::$tag(items) = data { Some(items) } else { None }
            }
            #[inline]
            fn items_mut(data: &mut Data) -> Option<&mut Vec<Self>> {
                if let Data::$tag(items) = data { Some(items) } else { None }
            }
            conversions!($ty);
        })*
    };
}

#[rustfmt::skip]
macro_rules! conversions {
    (bool) => {
        #[inline] fn to_i64(self) -> i64 { self.into() }
        #[inline] fn to_f64(self) -> f64 { self.into() }
        #[inline] fn from_i64(value: i64) -> Self { value != 0 }
        #[inline] fn from_f64(value: f64) -> Self { value != 0.0 }
    };
    ($ty:ident) => {
        #[inline] fn to_i64(self) -> i64 { self as i64 }
        #[inline] fn to_f64(self) -> f64 { self as f64 }
        #[inline] fn from_i64(value: i64) -> Self { value as $ty }
        #[inline] fn from_f64(value: f64) -> Self { value as $ty }
    };
}

#[rustfmt::skip]
macro_rules! from_le_bytes {
    (bool) => { |&[byte]| byte != 0 };
    ($ty:ident) => { |&bytes| $ty::from_le_bytes(bytes) };
}

element_types! {
    Bool bool "bool",
    U8 u8 "uint8",
    I8 i8 "int8",
    U16 u16 "uint16",
    I16 i16 "int16",
    U32 u32 "uint32",
    I32 i32 "int32",
    I64 i64 "int64",
    F32 f32 "float32",
    F64 f64 "float64",
}

/// Evaluates an expression on the vector inside a [`Data`], whatever its element type.
#[macro_export]
macro_rules! with_items {
    ($data:expr, $items:ident => $body:expr) => {
        match $data {
            $crate::Data::Bool($items) => $body,
            $crate::Data::U8($items) => $body,
            $crate::Data::I8($items) => $body,
            $crate::Data::U16($items) => $body,
            $crate::Data::I16($items) => $body,
            $crate::Data::U32($items) => $body,
            $crate::Data::I32($items) => $body,
            $crate::Data::I64($items) => $body,
            $crate::Data::F32($items) => $body,
            $crate::Data::F64($items) => $body,
        }
    };
}

impl DType {
    /// The type that NumPy calls `name`.
    pub fn from_name(name: &str) -> Option<DType> {
        DType::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Whether this is `float32` or `float64`.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, DType::F32 | DType::F64)
    }

    /// Whether `number` keeps its value in this type.
    pub fn holds(self, number: i64) -> bool {
        let fits = Data::with_capacity(self, 0).extend_from_slice(&[number]).is_ok();
        fits && (self != DType::Bool || matches!(number, 0 | 1))
    }

    /// A type that holds the values of both.
    pub fn common(self, other: DType) -> DType {
        if self == other {
            self
        } else if self.is_float() || other.is_float() {
            DType::F64
        } else {
            DType::I64
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Data {
    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        with_items!(self, items => items.len())
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Appends `other`'s items, converted to this type.
    ///
    /// # Errors
    /// An item does not fit this type. Floats are cut toward zero, but nothing wraps.
    pub fn extend_from(&mut self, other: &Data) -> Result<()> {
        if let (Data::I64(items), Data::I32(ids)) = (&mut *self, other) {
            crate::simd::widen(ids, items);
            return Ok(());
        }
        with_items!(other, items => self.extend_from_slice(items))
    }

    /// Appends `other`'s items, after changing to a type that holds both if they differ.
    #[inline]
    pub fn extend_widening(&mut self, other: &Data) -> Result<()> {
        with_items!(self, items => if let Some(more) = Element::items(other) {
            items.extend_from_slice(more);
            return Ok(());
        });
        if self.dtype().common(other.dtype()) != self.dtype() {
            let mut wider = Data::with_capacity(self.dtype().common(other.dtype()), self.len());
            wider.extend_from(self)?;
            *self = wider;
        }
        self.extend_from(other)
    }

    /// Takes the items as lists of the `old` lengths, and cuts or pads each to its `new` one.
    pub fn resize_lists(
        &mut self,
        old: impl Iterator<Item = usize>,
        new: impl Iterator<Item = usize> + Clone,
        pad: i64,
    ) {
        if !self.dtype().holds(pad) {
            self.extend_widening(&Data::I64(Vec::new())).expect("whole numbers fit `int64`");
        }
        with_items!(self, items => {
            let (mut resized, mut start) = (Vec::with_capacity(new.clone().sum()), 0);
            for (old, new) in old.zip(new) {
                let end = resized.len() + new;
                resized.extend_from_slice(&items[start..][..old.min(new)]);
                resized.resize(end, Element::from_i64(pad));
                start += old;
            }
            *items = resized;
        });
    }

    /// As [`Data::extend_from`], from a slice.
    pub fn extend_from_slice<T: Element>(&mut self, items: &[T]) -> Result<()> {
        with_items!(self, target => convert(items, target))
    }
}

fn convert<S: Element, T: Element>(source: &[S], target: &mut Vec<T>) -> Result<()> {
    // Each condition on the types is a constant, so a widening copy compiles to a bare loop.
    let fits = |item: S| {
        if T::DTYPE.is_float() || T::DTYPE == DType::Bool {
            true
        } else if S::DTYPE.is_float() {
            T::from_f64(item.to_f64()).to_f64() == item.to_f64().trunc()
        } else {
            T::from_i64(item.to_i64()).to_i64() == item.to_i64()
        }
    };
    if !source.iter().fold(true, |all, &item| all & fits(item)) {
        let item = source.iter().copied().find(|&item| !fits(item)).unwrap_or_default();
        return Err(Error::data(format!("{item:?} does not fit in {}", T::DTYPE)));
    }
    if S::DTYPE.is_float() {
        target.extend(source.iter().map(|item| T::from_f64(item.to_f64())));
    } else {
        target.extend(source.iter().map(|item| T::from_i64(item.to_i64())));
    }
    Ok(())
}

/// A dense array of any rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    shape: SmallVec<[usize; 2]>,
    data: Data,
}

impl Array {
    /// An array of the given shape.
    ///
    /// # Panics
    /// The shape does not hold exactly the items of `data`.
    #[inline]
    pub fn new(shape: &[usize], data: Data) -> Array {
        assert_eq!(shape.iter().product::<usize>(), data.len(), "shape and items disagree");
        Array { shape: SmallVec::from_slice(shape), data }
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.data.dtype()
    }

    /// The items, flat.
    #[inline]
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// The items, flat. Their number must not be changed.
    #[inline]
    pub fn data_mut(&mut self) -> &mut Data {
        &mut self.data
    }

    /// The items, flat.
    #[inline]
    pub fn into_data(self) -> Data {
        self.data
    }

    /// The items, if they have type `T`.
    pub fn items<T: Element>(&self) -> Option<&[T]> {
        T::items(&self.data).map(Vec::as_slice)
    }

    /// The items, if they have type `T`.
    pub fn items_mut<T: Element>(&mut self) -> Option<&mut [T]> {
        T::items_mut(&mut self.data).map(Vec::as_mut_slice)
    }

    /// The same values as `dtype`.
    ///
    /// # Errors
    /// A value does not fit.
    pub fn cast(self, dtype: DType) -> Result<Array> {
        if self.dtype() == dtype {
            return Ok(self);
        }
        let mut data = Data::with_capacity(dtype, self.data.len());
        data.extend_from(&self.data)?;
        Ok(Array { shape: self.shape, data })
    }

    /// The items as a flat vector of `T`, without a copy if they have that type.
    ///
    /// # Errors
    /// A value does not fit.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        let mut data = self.cast(T::DTYPE)?.data;
        Ok(T::items_mut(&mut data).map(std::mem::take).unwrap_or_default())
    }
}

impl<T: Element> From<Vec<T>> for Array {
    fn from(items: Vec<T>) -> Array {
        Array { shape: smallvec::smallvec![items.len()], data: T::wrap(items) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cast_never_wraps() {
        let error = Array::from(vec![1i64, 33_000]).cast(DType::I16).unwrap_err();
        assert_eq!(error.to_string(), "33000 does not fit in int16");
        assert!(Array::from(vec![-1i32]).cast(DType::U32).is_err());
        assert!(Array::from(vec![f64::NAN]).cast(DType::I64).is_err());
        assert!(Array::from(vec![256.0f32]).cast(DType::U8).is_err());
    }

    #[test]
    fn floats_are_cut_toward_zero() {
        assert_eq!(Array::from(vec![-1.9f32, 2.9]).into_vec::<i32>().unwrap(), [-1, 2]);
    }
}
