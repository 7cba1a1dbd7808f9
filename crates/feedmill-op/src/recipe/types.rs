//! The types that arguments can have.

use std::collections::BTreeSet;

use feedmill_core::{DType, Name};

use super::Role;
use crate::kinds::Remainder;
use crate::recipe::{Literal, Quoted, join};

/// A type that an op's argument can have.
pub trait FromArg: Sized {
    /// How it is passed, and what it names.
    const ROLE: Role = Role::Plain;

    /// The argument, if the literal is one.
    fn from_arg(value: &Literal) -> Option<Self>;

    /// The acceptable values, in words that fit after "must be".
    fn expected() -> String;

    /// Its annotation in Python.
    fn python_type() -> String;
}

/// Makes a type an argument: what it "must be", its Python type, and its conversion. A [`Role`]
/// other than `Plain` follows the type, as in `ModelName as Model`.
#[macro_export]
macro_rules! from_arg {
    ($ty:ty $(as $role:ident)?, $expected:literal, $python:literal, $convert:expr) => {
        impl $crate::FromArg for $ty {
            $(const ROLE: $crate::Role = $crate::Role::$role;)?

            fn from_arg(value: &$crate::Literal) -> Option<Self> {
                let convert: fn(&$crate::Literal) -> Option<Self> = $convert;
                convert(value)
            }

            fn expected() -> String {
                $expected.into()
            }

            fn python_type() -> String {
                $python.into()
            }
        }
    };
}

/// A size or a length.
#[derive(Clone, Copy, Debug)]
pub struct Positive(pub usize);

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Probability(pub f64);

/// A hub name, a folder or a tokenizer file.
#[derive(Clone, Debug)]
pub struct ModelName(pub String);

/// A dictionary's file, or the name of one in memory.
pub struct DictionaryName(pub String);

/// One folder, which may be a URL.
pub struct FolderPath(pub String);

/// Files, folders or patterns.
pub struct Paths(pub Vec<String>);

/// One field's name, or a list of them.
pub struct OneOrMany(pub Vec<Name>);

/// Field names, as all positional arguments.
pub struct Names(pub Vec<Name>, BTreeSet<Name>);

impl Names {
    /// Whether `name` is among them.
    pub fn contains(&self, name: &Name) -> bool {
        /// Up to this many are searched in order, which is faster.
        const FEW: usize = 16;
        if self.0.len() <= FEW { self.0.contains(name) } else { self.1.contains(name) }
    }
}

/// Field names, as all keyword arguments.
pub struct Keywords(pub Vec<(Name, Name)>);

fn int<T: TryFrom<i64>>(value: &Literal) -> Option<T> {
    match *value {
        Literal::Int(value) => value.try_into().ok(),
        Literal::Float(value) if value.fract() == 0.0 && value.abs() < 1e18 => {
            (value as i64).try_into().ok()
        }
        _ => None,
    }
}

fn one_or_many<T: FromArg>(value: &Literal) -> Option<Vec<T>> {
    value.items().unwrap_or(std::slice::from_ref(value)).iter().map(T::from_arg).collect()
}

from_arg!(Literal, "a value", "object", |value| Some(value.clone()));
from_arg!(bool, "True or False", "bool", |value| match value {
    Literal::Bool(value) => Some(*value),
    _ => None,
});
from_arg!(u64, "a whole number, 0 or more", "int", int);
from_arg!(i64, "a whole number", "int", int);
from_arg!(i32, "a whole number", "int", int);
from_arg!(Positive, "a whole number from 1 to 2^31", "int", |value| {
    int(value).filter(|n| (1..=1 << 31).contains(n)).map(Positive)
});
from_arg!(f64, "a number", "float", |value| match *value {
    Literal::Int(value) => Some(value as f64),
    Literal::Float(value) => Some(value),
    _ => None,
});
from_arg!(Probability, "a number from 0 to 1", "float", |value| {
    f64::from_arg(value).filter(|p| (0.0..=1.0).contains(p)).map(Probability)
});
from_arg!(String, "text", "str", |value| value.as_str().map(String::from));
from_arg!(Name, "a field's name", "str", |value| value.as_str().map(Name::from));
from_arg!(Vec<i32>, "a list of token ids", "Sequence[int]", one_or_many);
from_arg!(ModelName as Model, "a hub name or a path", "StrPath", |value| {
    String::from_arg(value).map(ModelName)
});
from_arg!(DictionaryName as Paths, "a dictionary or its path", "Dictionary | StrPath", |value| {
    String::from_arg(value).map(DictionaryName)
});
from_arg!(FolderPath as Paths, "a folder", "StrPath", |value| String::from_arg(value)
    .map(FolderPath));
from_arg!(Paths as Paths, "a path or a list of paths", "StrPath | Sequence[StrPath]", |value| {
    one_or_many(value).map(Paths)
});
from_arg!(OneOrMany, "a field's name or a list of names", "str | Sequence[str]", |value| {
    one_or_many(value).map(OneOrMany)
});
from_arg!(Names as Rest, "one or more field names", "str", |value| {
    let names: Option<Vec<Vec<Name>>> = value.items()?.iter().map(one_or_many).collect();
    let names = Some(names?.concat()).filter(|names| !names.is_empty())?;
    Some(Names(names.clone(), names.into_iter().collect()))
});
from_arg!(Keywords as Keywords, "one or more of new=\"old\"", "str", |value| {
    let Literal::Dict(items) = value else { return None };
    let pair = |(new, old): &(Literal, Literal)| Name::from_arg(new).zip(Name::from_arg(old));
    items.iter().map(pair).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(Keywords)
});

impl<T: FromArg> FromArg for Option<T> {
    const ROLE: Role = T::ROLE;

    fn from_arg(value: &Literal) -> Option<Self> {
        if let Literal::None = value { Some(None) } else { T::from_arg(value).map(Some) }
    }

    fn expected() -> String {
        format!("None or {}", T::expected())
    }

    fn python_type() -> String {
        format!("{} | None", T::python_type())
    }
}

impl FromArg for DType {
    fn from_arg(value: &Literal) -> Option<DType> {
        DType::from_name(value.as_str()?)
    }

    fn expected() -> String {
        format!("one of {}", join(DType::ALL.iter().map(|dtype| Quoted(dtype.name()))))
    }

    fn python_type() -> String {
        "str".into()
    }
}

/// Makes a type an argument that takes one of a few literals, each written as in a recipe.
#[macro_export]
macro_rules! choices {
    ($ty:ty { $($literal:tt => $value:expr),+ $(,)? }) => {
        impl $crate::FromArg for $ty {
            fn from_arg(value: &$crate::Literal) -> Option<Self> {
                match value.to_string().as_str() {
                    $(stringify!($literal) => Some($value),)+
                    _ => None,
                }
            }

            fn expected() -> String {
                format!("one of {}", [$(stringify!($literal)),+].join(", "))
            }

            fn python_type() -> String {
                format!("Literal[{}]", [$(stringify!($literal)),+].join(", "))
            }
        }
    };
}

choices!(Remainder {
    "keep" => Remainder::Keep,
    "drop" => Remainder::Drop,
    "pad" => Remainder::Pad,
});
