//! Stacks rows into a batch, field by field, converting arrays as they are copied.

use feedmill_core::sequences::Sequences;
use feedmill_core::{
    Array, ColumnBuilder, DType, Data, Error, Name, NameIndex, Record, Result, Value,
};

const ADVICE: &str = "a batch needs the same fields, types and shapes in every row; \
                      a task, `pad_row` or `resize` evens out shapes, and `keep`, `drop` or `where` \
                      can leave out what varies; skipping errors cannot, since either row may be \
                      the odd one, but `feedmill check` lists those that differ from most";

/// The most bytes reserved for a field before its rows have come.
const MOST_RESERVED: usize = 1 << 30;

pub struct BatchBuilder<'a> {
    columns: Vec<(Name, Column<'a>)>,
    /// Finds the column of a field that is not in its usual place.
    lookup: NameIndex,
    rows: usize,
    capacity: usize,
    casts: &'a [(Name, DType)],
    /// The columns that hold their part of the next row already.
    ahead: Vec<usize>,
}

enum Column<'a> {
    /// Arrays of one shape, and whether their type is fixed by a cast.
    Arrays {
        shape: Vec<usize>,
        data: ColumnBuilder,
        cast: bool,
    },
    Nested(BatchBuilder<'a>),
    Tuples(BatchBuilder<'a>),
    /// Anything else. What it becomes is decided when all of it is there.
    Values(Vec<Value>),
}

impl<'a> BatchBuilder<'a> {
    pub fn new(capacity: usize, casts: &'a [(Name, DType)]) -> BatchBuilder<'a> {
        let (columns, lookup) = (Vec::new(), NameIndex::default());
        BatchBuilder { columns, lookup, rows: 0, capacity, casts, ahead: Vec::new() }
    }

    /// The items of a column of such arrays, to which the caller appends the next row's. The next
    /// [`BatchBuilder::push`] then passes over that field.
    pub fn write_ahead(&mut self, name: &Name, shape: &[usize], dtype: DType) -> Option<&mut Data> {
        let at = self.columns.iter().position(|(other, _)| other == name)?;
        let Column::Arrays { shape: others, data, .. } = &mut self.columns[at].1 else {
            return None;
        };
        (others == shape && data.dtype() == dtype).then(|| {
            self.ahead.push(at);
            data.data_mut()
        })
    }

    pub fn push(&mut self, record: Record) -> Result<()> {
        self.check_casts(|name| record.get(name).is_some())?;
        if record.iter().len() < self.columns.len()
            && let Some((name, _)) =
                self.columns.iter().find(|(name, _)| record.get(name).is_none())
        {
            return Err(
                Error::data(format!("this record lacks `{name}`, which others have")).hint(ADVICE)
            );
        }
        for (at, (name, mut value)) in record.into_iter().enumerate() {
            let within = |error: Error| error.within(format_args!("`{name}`")).hint(ADVICE);
            if self.rows == 0 {
                let column = self.column(&name, &mut value).map_err(within)?;
                self.columns.push((name.clone(), column));
            }
            let same_place = self.columns.get(at).is_some_and(|(other, _)| *other == name);
            let at = if same_place {
                Some(at)
            } else {
                self.lookup.find(&self.columns, |(other, _)| other, &name)
            };
            let at =
                at.ok_or_else(|| within(Error::data("the records before this one lack it")))?;
            if !self.ahead.contains(&at) {
                self.columns[at].1.push(value).map_err(within)?;
            }
        }
        self.ahead.clear();
        self.rows += 1;
        Ok(())
    }

    /// As [`BatchBuilder::push`] for each of `rows`, but that an error does not tell which is odd.
    pub fn push_sequences(&mut self, rows: Sequences) -> Result<()> {
        if !rows.documents().is_empty() {
            return rows.into_records().try_for_each(|record| self.push(record));
        }
        self.check_casts(|name| rows.has(name))?;
        for column in rows.columns().iter().filter(|_| self.rows == 0) {
            let arrays = self.arrays(column.name(), &column.shape(0), column.data().dtype());
            self.columns.push((column.name().clone(), arrays));
        }
        let differ = || Error::data("the rows differ in their fields or shapes");
        if rows.columns().len() != self.columns.len() {
            return Err(differ());
        }
        for (own, (name, column)) in rows.columns().iter().zip(&mut self.columns) {
            let length = own.range(0).len();
            if own.name() != name || own.lengths().any(|other| other != length) {
                return Err(differ());
            }
            column.append(&own.shape(0), own.data())?;
        }
        self.rows += rows.len();
        Ok(())
    }

    fn check_casts(&self, has_field: impl Fn(&Name) -> bool) -> Result<()> {
        match self.casts.iter().find(|(name, _)| self.rows == 0 && !has_field(name)) {
            Some((name, _)) => Err(Error::missing_field(name).in_step("cast")),
            None => Ok(()),
        }
    }

    /// An empty column for arrays of this `shape`, in `dtype` unless the field is cast.
    fn arrays(&self, name: &Name, shape: &[usize], dtype: DType) -> Column<'a> {
        let cast = self.casts.iter().find(|(other, _)| other == name).map(|(_, dtype)| *dtype);
        let (dtype, items) = (cast.unwrap_or(dtype), shape.iter().product::<usize>());
        let room = items.saturating_mul(self.capacity).min(MOST_RESERVED / dtype.size());
        Column::Arrays {
            shape: shape.into(),
            data: ColumnBuilder::new(dtype, room),
            cast: cast.is_some(),
        }
    }

    /// An empty column for a field whose first value is `value`.
    fn column(&self, name: &Name, value: &mut Value) -> Result<Column<'a>> {
        if self.casts.iter().any(|(other, _)| other == name) {
            *value = std::mem::take(value).into_array()?.into();
        }
        Ok(match value {
            Value::Array(array) => self.arrays(name, array.shape(), array.dtype()),
            Value::Record(record) if record.is_tuple() => {
                Column::Tuples(BatchBuilder::new(self.capacity, &[]))
            }
            Value::Record(_) => Column::Nested(BatchBuilder::new(self.capacity, &[])),
            _ => Column::Values(Vec::with_capacity(self.capacity)),
        })
    }

    /// The batch, or the row that does not fit and why.
    pub fn finish(self) -> Result<Record, (usize, Error)> {
        let finish = |(name, column): (Name, Column)| {
            let value = match column {
                Column::Arrays { shape, data, .. } => {
                    Ok(Array::new(&[&[self.rows], &shape[..]].concat(), data.finish()).into())
                }
                Column::Nested(nested) => nested.finish().map(Value::Record),
                Column::Tuples(nested) => nested
                    .finish()
                    .map(|items| Record::tuple(items.into_iter().map(|(_, item)| item)).into()),
                Column::Values(values) => stack_values(values),
            };
            let within = |(at, error): (usize, Error)| {
                (at, error.within(format_args!("`{name}`")).hint(ADVICE))
            };
            Ok((name.clone(), value.map_err(within)?))
        };
        self.columns.into_iter().map(finish).collect()
    }
}

impl Column<'_> {
    fn push(&mut self, value: Value) -> Result<()> {
        match (self, value) {
            (Column::Values(values), value) => values.push(value),
            (Column::Nested(nested) | Column::Tuples(nested), Value::Record(record)) => {
                nested.push(record)?
            }
            (Column::Tuples(_), other) => return Err(misfit(&other.describe(), "tuples")),
            (Column::Nested(_), other) => return Err(misfit(&other.describe(), "nested records")),
            (Column::Arrays { shape, data, .. }, Value::Int(number))
                if shape.is_empty() && data.dtype() == DType::I64 =>
            {
                data.data_mut().extend_from_slice(&[number])?;
            }
            (arrays, value) => {
                let array = value.into_array()?;
                arrays.append(array.shape(), array.data())?;
            }
        }
        Ok(())
    }

    /// Appends the `items` of one or more arrays, each of this `shape`.
    #[inline]
    fn append(&mut self, shape: &[usize], items: &Data) -> Result<()> {
        match self {
            Column::Arrays { shape: others, .. } if others != shape => {
                Err(misfit(&format!("the shape {shape:?}"), &format!("{others:?}")))
            }
            Column::Arrays { data, cast, .. } if *cast || items.dtype() == data.dtype() => {
                data.push(items)
            }
            Column::Arrays { data, .. } => data.data_mut().extend_widening(items),
            _ => Err(misfit("numbers", "something else")),
        }
    }
}

fn misfit(found: &str, others: &str) -> Error {
    Error::data(format!("this record has {found} where others have {others}"))
}

/// An array if the values are numbers or lists of them, else a list. A mixture is an error.
fn stack_values(values: Vec<Value>) -> Result<Value, (usize, Error)> {
    let is_empty = |value: &Value| matches!(value, Value::List(items) if items.is_empty());
    let numbers = values.iter().filter(|value| value.is_numeric() && !is_empty(value)).count();
    let others = values.iter().filter(|value| !value.is_numeric()).count();
    if numbers == 0 {
        return Ok(Value::List(values));
    } else if others > 0 {
        let odd = |value: &Value| {
            if numbers < others {
                value.is_numeric() && !is_empty(value)
            } else {
                !value.is_numeric()
            }
        };
        let at = values.iter().position(odd).unwrap_or(0);
        return Err((
            at,
            misfit(&values[at].describe(), if numbers < others { "no number" } else { "numbers" }),
        ));
    }
    let (rows, mut column) = (values.len(), None);
    for (at, value) in values.into_iter().enumerate() {
        let array = value.into_array().map_err(|error| (at, error))?;
        let empty = || Column::Arrays {
            shape: array.shape().into(),
            data: ColumnBuilder::new(array.dtype(), rows),
            cast: false,
        };
        column.get_or_insert_with(empty).push(array.into()).map_err(|error| (at, error))?;
    }
    let Some(Column::Arrays { shape, data, .. }) = column else {
        unreachable!("there is a number")
    };
    Ok(Array::new(&[&[rows], &shape[..]].concat(), data.finish()).into())
}
