//! Records as bytes, between two processes of one version. Numbers are in the machine's own order.

use feedmill_core::{Array, DType, Data, Name, Record, Value, with_items};

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_size(out, bytes.len());
    out.extend_from_slice(bytes);
}

fn put_size(out: &mut Vec<u8>, size: usize) {
    out.extend((size as u64).to_ne_bytes());
}

pub fn put_record(out: &mut Vec<u8>, record: &Record) {
    out.push(record.is_tuple().into());
    put_size(out, record.iter().len());
    for (name, value) in record.iter() {
        put_bytes(out, name.as_bytes());
        put_value(out, value);
    }
}

fn put_value(out: &mut Vec<u8>, value: &Value) {
    let mut tagged = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        put_bytes(out, bytes);
    };
    match value {
        Value::Null => tagged(b'n', &[]),
        Value::Bool(value) => tagged(b'?', &[u8::from(*value)]),
        Value::Int(value) => tagged(b'i', &value.to_ne_bytes()),
        Value::Float(value) => tagged(b'f', &value.to_ne_bytes()),
        Value::Text(text) => tagged(b't', text.as_bytes()),
        Value::Bytes(bytes) => tagged(b'b', bytes),
        Value::Array(array) => {
            with_items!(array.data(), items => tagged(b'a', bytemuck::cast_slice(items)));
            put_bytes(out, array.dtype().name().as_bytes());
            put_size(out, array.shape().len());
            array.shape().iter().for_each(|&size| put_size(out, size));
        }
        Value::List(items) => {
            tagged(b'l', &(items.len() as u64).to_ne_bytes());
            items.iter().for_each(|item| put_value(out, item));
        }
        Value::Record(record) => {
            tagged(b'r', &[]);
            put_record(out, record);
        }
    }
}

/// What is left to read. Each method gives `None` for bytes that the functions above did not write.
pub struct Wire<'a>(pub &'a [u8]);

impl<'a> Wire<'a> {
    fn size(&mut self) -> Option<usize> {
        u64::from_ne_bytes(self.0.split_off(..8)?.try_into().ok()?).try_into().ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let size = self.size()?;
        self.0.split_off(..size)
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub fn record(&mut self) -> Option<Record> {
        let is_tuple = *self.0.split_off_first()? != 0;
        let fields = (0..self.size()?).map(|_| Some((Name::from(self.text()?), self.value()?)));
        let fields = fields.collect::<Option<Vec<_>>>()?;
        Some(match is_tuple {
            true => Record::tuple(fields.into_iter().map(|(_, value)| value)),
            false => Record::from_fields(fields),
        })
    }

    fn value(&mut self) -> Option<Value> {
        let (tag, bytes) = (*self.0.split_off_first()?, self.bytes()?);
        Some(match tag {
            b'n' => Value::Null,
            b'?' => Value::Bool(bytes == [1]),
            b'i' => Value::Int(i64::from_ne_bytes(bytes.try_into().ok()?)),
            b'f' => Value::Float(f64::from_ne_bytes(bytes.try_into().ok()?)),
            b't' => Value::Text(str::from_utf8(bytes).ok()?.into()),
            b'b' => Value::Bytes(bytes.into()),
            b'a' => Value::Array(self.array(bytes)?),
            b'l' => {
                Value::List((0..Wire(bytes).size()?).map(|_| self.value()).collect::<Option<_>>()?)
            }
            b'r' => Value::Record(self.record()?),
            _ => return None,
        })
    }

    fn array(&mut self, bytes: &[u8]) -> Option<Array> {
        fn fill<T: bytemuck::CheckedBitPattern>(items: &mut Vec<T>, bytes: &[u8]) -> Option<()> {
            let each = || bytes.chunks_exact(size_of::<T>());
            let valid = |item| T::is_valid_bit_pattern(&bytemuck::pod_read_unaligned(item));
            each()
                .all(valid)
                .then(|| items.extend(each().map(bytemuck::checked::pod_read_unaligned::<T>)))
        }
        let mut data = Data::with_capacity(DType::from_name(self.text()?)?, 0);
        with_items!(&mut data, items => fill(items, bytes))?;
        let shape = (0..self.size()?).map(|_| self.size()).collect::<Option<Vec<_>>>()?;
        let size = shape.iter().try_fold(1usize, |size, &axis| size.checked_mul(axis))?;
        (size == data.len()).then(|| Array::new(&shape, data))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_comes_back_as_it_was_and_a_cut_one_does_not() {
        let array = |&dtype: &DType| {
            let mut data = Data::with_capacity(dtype, 6);
            data.extend_from_slice(&[0u8, 1, 2, 3, 4, 5]).unwrap();
            Value::Array(Array::new(&[2, 3], data))
        };
        let plain = [Value::Null, Value::Bool(true), Value::Int(-1), Value::Float(0.5)];
        let tuple = Record::tuple([Value::Text("é".into()), Value::Bytes(vec![0])]);
        let mut record =
            Record::of("arrays".into(), Value::List(DType::ALL.iter().map(array).collect()));
        record.set("plain", Value::List(plain.into()));
        record.set("tuple", Value::Record(tuple));
        let mut bytes = Vec::new();
        put_record(&mut bytes, &record);
        assert_eq!(Wire(&bytes).record(), Some(record));
        assert!((0..bytes.len()).all(|cut| Wire(&bytes[..cut]).record().is_none()));
    }
}
