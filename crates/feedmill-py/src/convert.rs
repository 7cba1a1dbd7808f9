//! Values to Python objects and back. Arrays go to Python without a copy.

use feedmill::op::Literal;
use feedmill::{Array, DType, Data, Name, Record, Value};
use feedmill_core::with_items;
use numpy::ndarray::ArrayD;
use numpy::{
    IntoPyArray, PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple,
};

/// Deeper nesting than this is taken for a value that holds itself.
const MOST_DEPTH: usize = 128;

type AnyObject<'py> = Bound<'py, PyAny>;

/// A dict. With `columns`, a field that is a list becomes an array of objects, as befits a batch.
pub fn record_to_python(py: Python, record: Record, columns: bool) -> PyResult<Bound<PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in record {
        let object = match value {
            Value::List(items) if columns => {
                let objects = items.into_iter().map(|item| to_python(py, item).map(Bound::unbind));
                PyArray1::from_vec(py, objects.collect::<PyResult<_>>()?).into_any()
            }
            Value::Record(inner) => nested_to_python(py, inner, columns)?,
            other => to_python(py, other)?,
        };
        dict.set_item(name.as_str(), object)?;
    }
    Ok(dict)
}

fn nested_to_python(py: Python, record: Record, columns: bool) -> PyResult<AnyObject> {
    let is_tuple = record.is_tuple();
    let dict = record_to_python(py, record, columns)?;
    Ok(if is_tuple { dict.values().to_tuple().into_any() } else { dict.into_any() })
}

fn to_python(py: Python, value: Value) -> PyResult<AnyObject> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Int(value) => value.into_bound_py_any(py),
        Value::Float(value) => value.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        Value::Array(array) => {
            let shape = numpy::IxDyn(array.shape());
            with_items!(array.into_data(), items => {
                let array = ArrayD::from_shape_vec(shape, items).expect("an array's shape fits its items");
                Ok(array.into_pyarray(py).into_any())
            })
        }
        Value::List(items) => {
            let objects = items.into_iter().map(|item| to_python(py, item));
            objects.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Record(record) => nested_to_python(py, record, false),
    }
}

pub fn record_from_python(object: &AnyObject) -> PyResult<Record> {
    if let Value::Record(record) = from_python(object, 0)? {
        return Ok(record);
    }
    let kind = object.get_type().name()?;
    Err(PyTypeError::new_err(format!("a record must be a dict, not {kind}")))
}

fn from_python(object: &AnyObject, depth: usize) -> PyResult<Value> {
    let inner = |item: &AnyObject| from_python(item, depth + 1);
    if depth > MOST_DEPTH {
        Err(PyValueError::new_err(format!("a value is nested over {MOST_DEPTH} deep")))
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(Value::Text(text_of(text)?))
    } else if object.is_none() {
        Ok(Value::Null)
    } else if object.is_instance_of::<PyBool>() {
        object.extract().map(Value::Bool)
    } else if object.is_instance_of::<PyInt>() {
        object.extract().map(Value::Int)
    } else if object.is_instance_of::<PyFloat>() {
        object.extract().map(Value::Float)
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Ok(Value::Bytes(bytes.as_bytes().into()))
    } else if let Ok(bytes) = object.cast::<PyByteArray>() {
        Ok(Value::Bytes(bytes.to_vec()))
    } else if let Ok(tuple) = object.cast::<PyTuple>()
        && tuple.iter().any(|item| item.is_instance_of::<PyUntypedArray>())
    {
        // As from `tuplify`: the arrays are batched each on its own.
        Ok(Record::tuple(tuple.iter().map(|item| inner(&item)).collect::<PyResult<Vec<_>>>()?)
            .into())
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        object.try_iter()?.map(|item| inner(&item?)).collect::<PyResult<_>>().map(Value::List)
    } else if let Ok(array) = object.cast::<PyUntypedArray>() {
        array_from_python(array, depth)
    } else if let Ok(mapping) = object.cast::<PyMapping>() {
        let field = |item: AnyObject| {
            let (name, value): (AnyObject, AnyObject) = item.extract()?;
            let name = name
                .cast::<PyString>()
                .map_err(|_| PyTypeError::new_err(format!("the field name {name:?} is no str")))?;
            Ok((Name::from(text_of(name)?), inner(&value)?))
        };
        mapping.items()?.iter().map(field).collect::<PyResult<_>>().map(Value::Record)
    } else if object.hasattr("__array__")? {
        inner(&object.py().import("numpy")?.call_method1("asarray", (object,))?)
    } else {
        let help = match object.get_type().module()?.to_cow()?.starts_with("PIL.") {
            true => {
                "\nhelp: give its file's bytes, as `datasets.Image(decode=False)` does, or `np.asarray(image.convert(\"RGB\"))`"
            }
            false => "",
        };
        Err(PyTypeError::new_err(format!(
            "a record holds text, bytes, numbers, arrays, lists, dicts and None, but no {}{help}",
            object.get_type().name()?
        )))
    }
}

/// The text, with U+FFFD for each lone surrogate, as the JSON reader has it.
pub fn text_of(text: &Bound<PyString>) -> PyResult<String> {
    if let Ok(text) = text.to_str() {
        return Ok(text.into());
    }
    let units = text.call_method1("encode", ("utf-16", "surrogatepass"))?;
    units.call_method1("decode", ("utf-16", "replace"))?.extract()
}

fn array_from_python(array: &Bound<PyUntypedArray>, depth: usize) -> PyResult<Value> {
    fn copy<T: numpy::Element + Copy>(
        array: &Bound<PyUntypedArray>,
        items: &mut Vec<T>,
    ) -> PyResult<()> {
        let typed = array.cast::<PyArrayDyn<T>>()?.try_readonly()?;
        items.extend_from_slice(typed.as_slice()?);
        Ok(())
    }
    let (py, name) = (array.py(), array.dtype().getattr("name")?.extract::<String>()?);
    let dtype = match (DType::from_name(&name), name.as_str()) {
        (Some(dtype), _) => dtype,
        (None, "float16") => DType::F32,
        // Text, objects and uint64 go item by item, which also checks that each fits.
        _ => return from_python(&array.call_method0("tolist")?, depth + 1),
    };
    let plain =
        py.import("numpy")?.call_method1("require", (array, dtype.name(), "CA"))?.cast_into()?;
    let mut data = Data::with_capacity(dtype, 0);
    with_items!(&mut data, items => copy(&plain, items))?;
    Ok(Array::new(array.shape(), data).into())
}

pub fn literal_to_python<'py>(py: Python<'py>, literal: &Literal) -> PyResult<AnyObject<'py>> {
    let all = |items: &[Literal]| {
        items.iter().map(|item| literal_to_python(py, item)).collect::<PyResult<Vec<_>>>()
    };
    match literal {
        Literal::None => Ok(py.None().into_bound(py)),
        Literal::Bool(value) => value.into_bound_py_any(py),
        Literal::Int(value) => value.into_bound_py_any(py),
        Literal::Float(value) => value.into_bound_py_any(py),
        Literal::Str(text) => text.into_bound_py_any(py),
        Literal::List(items) => all(items)?.into_bound_py_any(py),
        Literal::Tuple(items) => PyTuple::new(py, all(items)?).map(Bound::into_any),
        Literal::Dict(items) => {
            let dict = PyDict::new(py);
            for (key, value) in items {
                dict.set_item(literal_to_python(py, key)?, literal_to_python(py, value)?)?;
            }
            Ok(dict.into_any())
        }
        Literal::Pipeline(_) => {
            Err(PyTypeError::new_err("a Python op takes literals, and no pipeline"))
        }
    }
}
