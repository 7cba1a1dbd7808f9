//! A row of tokens on its way into a batch.
//!
//! The ops that finish a row are written once, against [`TokenRow`]. A [`Record`] is one. So is a
//! [`Draft`], which serves row after row with the same buffers and looks up no names.

use feedmill_core::{Array, DType, Data, Element, Error, Name, Record, Result, Value};
use smallvec::SmallVec;

use super::tokens::{self, flat_mut};

macro_rules! columns {
    ($($column:ident: $dtype:ident = $name:expr,)+) => {
        /// A field that the text ops give a row.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Column { $($column,)+ }

        impl Column {
            const ALL: &[(Column, DType)] = &[$((Column::$column, DType::$dtype),)+];

            pub fn name(self) -> Name {
                match self { $(Column::$column => const { $name },)+ }
            }
        }
    };
}

columns! {
    InputIds: I32 = tokens::INPUT_IDS,
    Labels: I32 = tokens::LABELS,
    AttentionMask: I32 = tokens::ATTENTION_MASK,
    TokenTypeIds: I32 = tokens::TOKEN_TYPE_IDS,
    PositionIds: I32 = tokens::POSITION_IDS,
    DocumentIds: I32 = Name::new_inline("document_ids"),
    DocumentLengths: U32 = tokens::DOCUMENT_LENGTHS,
    WordStarts: Bool = tokens::WORD_STARTS,
    Mask: Bool = Name::new_inline("mask"),
    Lengths: I32 = Name::new_inline("lengths"),
    NextSentenceLabel: I64 = Name::new_inline("next_sentence_label"),
    SentenceOrderLabel: I64 = Name::new_inline("sentence_order_label"),
}

impl Column {
    pub fn named(name: &str) -> Option<Column> {
        Column::ALL.iter().map(|&(column, _)| column).find(|column| column.name() == name)
    }

    /// Whether it holds one number for the row.
    pub fn is_single(self) -> bool {
        matches!(self, Column::Lengths | Column::NextSentenceLabel | Column::SentenceOrderLabel)
    }

    fn value(self, data: Data) -> Value {
        match data {
            Data::I64(label) if self.is_single() => Value::Int(label[0]),
            data if self.is_single() => Array::new(&[], data).into(),
            data => Array::new(&[data.len()], data).into(),
        }
    }
}

/// The fields of one row. `T` must be the column's own type.
pub trait TokenRow {
    fn has(&self, column: Column) -> bool;

    fn items<T: Element>(&mut self, column: Column) -> Result<&mut [T]>;

    /// Lends out the items, which [`put`](Self::put) brings back to their place.
    fn take<T: Element>(&mut self, column: Column) -> Result<Vec<T>>;

    /// An empty vector in which to make the column anew.
    fn blank<T: Element>(&mut self, column: Column) -> Vec<T>;

    fn put<T: Element>(&mut self, column: Column, items: Vec<T>);

    fn forget(&mut self, column: Column);

    /// Makes the column anew.
    #[inline(always)]
    fn write<T: Element>(&mut self, column: Column, write: impl FnOnce(&mut Vec<T>)) {
        let mut items = self.blank(column);
        write(&mut items);
        self.put(column, items);
    }
}

impl TokenRow for Record {
    fn has(&self, column: Column) -> bool {
        self.get(&column.name()).is_some()
    }

    fn items<T: Element>(&mut self, column: Column) -> Result<&mut [T]> {
        flat_mut(self, &column.name())
    }

    fn take<T: Element>(&mut self, column: Column) -> Result<Vec<T>> {
        self.items::<T>(column)?;
        self.get_mut(&column.name())
            .map(std::mem::take)
            .unwrap_or_default()
            .into_array()?
            .into_vec()
    }

    fn blank<T: Element>(&mut self, _: Column) -> Vec<T> {
        Vec::new()
    }

    fn put<T: Element>(&mut self, column: Column, items: Vec<T>) {
        self.set(column.name(), column.value(T::wrap(items)));
    }

    fn forget(&mut self, column: Column) {
        self.remove(&column.name());
    }
}

pub struct Draft {
    buffers: [Data; Column::ALL.len()],
    /// The columns that the row has, in the order of a record's fields.
    order: SmallVec<[Column; Column::ALL.len()]>,
    /// A bit for each of them.
    present: u16,
}

const _: () = assert!(Column::ALL.len() <= u16::BITS as usize);

impl Default for Draft {
    fn default() -> Draft {
        let buffers = std::array::from_fn(|at| Data::with_capacity(Column::ALL[at].1, 0));
        Draft { buffers, order: SmallVec::new(), present: 0 }
    }
}

impl Draft {
    /// Starts the next row.
    #[inline]
    pub fn clear(&mut self) {
        self.order.clear();
        self.present = 0;
    }

    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.order
    }

    #[inline]
    pub fn data(&self, column: Column) -> &Data {
        &self.buffers[column as usize]
    }

    pub fn to_record(&self) -> Record {
        let mut record = Record::with_capacity(self.order.len() + 3);
        for &column in &self.order {
            record.set(column.name(), column.value(self.data(column).clone()));
        }
        record
    }

    #[inline(always)]
    fn buffer<T: Element>(&mut self, column: Column) -> &mut Vec<T> {
        T::items_mut(&mut self.buffers[column as usize]).expect("a column has one type")
    }
}

impl TokenRow for Draft {
    #[inline(always)]
    fn has(&self, column: Column) -> bool {
        self.present >> column as u8 & 1 == 1
    }

    #[inline(always)]
    fn items<T: Element>(&mut self, column: Column) -> Result<&mut [T]> {
        match self.has(column) {
            true => Ok(self.buffer(column)),
            false => Err(Error::missing_field(&column.name())),
        }
    }

    #[inline(always)]
    fn take<T: Element>(&mut self, column: Column) -> Result<Vec<T>> {
        self.items::<T>(column)?;
        Ok(std::mem::take(self.buffer(column)))
    }

    #[inline(always)]
    fn blank<T: Element>(&mut self, column: Column) -> Vec<T> {
        let mut items = std::mem::take(self.buffer(column));
        items.clear();
        items
    }

    #[inline(always)]
    fn put<T: Element>(&mut self, column: Column, items: Vec<T>) {
        *self.buffer(column) = items;
        if !self.has(column) {
            self.order.push(column);
            self.present |= 1 << column as u8;
        }
    }

    #[inline(always)]
    fn forget(&mut self, column: Column) {
        if self.has(column) {
            self.order.retain(|other| *other != column);
            self.present ^= 1 << column as u8;
        }
    }
}
