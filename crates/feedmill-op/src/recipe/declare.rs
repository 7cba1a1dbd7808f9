//! An op's one declaration, from which the parser's checks, the help and Python's methods come.

use feedmill_core::Result;

use super::{Action, Args, Builder};
use crate::recipe::join;

/// An op's name, arguments and documentation.
#[derive(Debug)]
pub struct Spec {
    /// The name in recipes.
    pub name: &'static str,
    /// The arguments, in positional order.
    pub params: &'static [Param],
    /// The lines of its doc comment.
    pub doc: &'static [&'static str],
    /// Checks a step's arguments, touching no file.
    pub check: fn(&Args) -> Result<()>,
    /// Finds the step's files and models.
    pub build: fn(&Args, &mut Builder) -> Result<Action>,
}

/// One argument of an op.
#[derive(Debug)]
pub struct Param {
    /// The keyword.
    pub name: &'static str,
    /// The default, as a literal.
    pub default: Option<&'static str>,
    /// How it is passed, and what it names.
    pub role: Role,
    /// The lines of its doc comment.
    pub doc: &'static [&'static str],
    /// Gives its annotation in Python.
    pub python_type: fn() -> String,
}

/// How an argument is passed, and what it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// One value.
    Plain,
    /// Data files, which a recipe file names from its own folder.
    Paths,
    /// A hub name or a path.
    Model,
    /// All positional arguments.
    Rest,
    /// All keyword arguments.
    Keywords,
}

/// A parameter's name in recipes. One that Rust reserves is declared as `r#where`.
pub const fn keyword(field: &str) -> &str {
    if let [b'r', b'#', ..] = field.as_bytes() { field.split_at(2).1 } else { field }
}

fn unindent(lines: &[&str]) -> String {
    lines.iter().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n")
}

impl Spec {
    /// The documentation: a line of summary, then paragraphs, the last of them an example.
    pub fn doc(&self) -> String {
        unindent(self.doc)
    }

    /// The first line of the documentation.
    pub fn summary(&self) -> &'static str {
        self.doc.first().map_or("", |line| line.trim())
    }

    /// The call with every argument and default.
    pub fn signature(&self) -> String {
        let param = |param: &Param| match (param.role, param.default) {
            (Role::Rest, _) => format!("*{}", param.name),
            (Role::Keywords, _) => format!("**{}", param.name),
            (_, Some(default)) => format!("{}={default}", param.name),
            (_, None) => param.name.into(),
        };
        format!("{}({})", self.name, join(self.params.iter().map(param)))
    }

    /// The index of the parameter that takes the argument at `position`, or of that `keyword`.
    pub(crate) fn param_for(&self, position: usize, keyword: Option<&str>) -> Option<usize> {
        self.params.iter().enumerate().position(|(at, param)| match param.role {
            Role::Rest => keyword.is_none(),
            Role::Keywords => keyword.is_some(),
            // Scenic's other name for it.
            _ if keyword == Some("data_key") => param.name == "key",
            _ => keyword.map_or(at == position, |keyword| keyword == param.name),
        })
    }
}

impl Param {
    /// What the argument means.
    pub fn doc(&self) -> String {
        unindent(self.doc)
    }

    /// Its annotation in Python.
    pub fn python_type(&self) -> String {
        (self.python_type)()
    }
}

/// Turns an op's checked arguments into what the engine runs.
pub trait Build {
    /// Builds the op. `builder` holds what the steps before it have found and stated.
    fn build(self, builder: &mut Builder) -> Result<Action>;
}

/// Declares an op: a struct of its arguments, with their defaults as literals, and its [`Spec`].
///
/// The doc comment is the op's manual page. Its `Example:` is run by a test.
///
/// `Lower as "lower", keyed "text" => "text" { .. }` also takes `key`, `inkey` and `outkey`, with
/// these defaults (or `None`), and holds them as `keys`. An image op that moves pixels adds `, alike`
/// after that: its `key` may then list fields, which all get the same draws.
#[macro_export]
macro_rules! declare {
    (
        $(#[doc = $doc:literal])+
        $op:ident as $name:literal $(, keyed $input:tt => $output:tt $(, $alike:ident)?)? { $($params:tt)* }
    ) => {
        $crate::declare! { $(#[doc = $doc])+ $op $(, keys $input => $output $(, $alike)?)? { $($params)* } }
        $crate::declare! { $(#[doc = $doc])+ $op::SPEC as $name, |op: $op| op }
    };
    // The arguments alone, for several ops to share.
    (
        $(#[doc = $doc:literal])+
        $op:ident $(, $keys:ident $input:tt => $output:tt $(, $alike:ident)?)? {
            $($(#[doc = $about:literal])+ $param:ident: $ty:ty $(= $default:literal)?,)*
        }
    ) => {
        $(#[doc = $doc])+
        pub(crate) struct $op { $($(#[doc = $about])+ $param: $ty,)* $($keys: $crate::Keys)? }

        impl $op {
            const PARAMS: &[$crate::Param] = &[
                $($crate::declare!(@param $param: $ty, [$($about)+], $($default)?),)*
                $($crate::declare!(@key $($alike)?),
                $crate::Keys::inkey(stringify!($input)),
                $crate::Keys::outkey(stringify!($output)),)?
            ];

            #[allow(unused_variables, reason = "an op may have no arguments")]
            fn from_args(args: &$crate::Args) -> feedmill_core::Result<$op> {
                $(let $keys = $crate::declare!(@keys $($alike)?)(args)?;)?
                Ok($op { $($param: args.get($crate::keyword(stringify!($param)))?,)* $($keys)? })
            }
        }
    };
    // One op on shared arguments, with the function that turns them into something to build.
    ($(#[doc = $doc:literal])+ $op:ident::$spec:ident as $name:literal, $wrap:expr) => {
        impl $op {
            pub(crate) const $spec: $crate::Spec = $crate::Spec {
                name: $name,
                params: $op::PARAMS,
                doc: &[$($doc),+],
                check: |args| $op::from_args(args).map(drop),
                build: |args, builder| $crate::Build::build($op::from_args(args).map($wrap)?, builder),
            };
        }
    };
    (@param $param:ident: $ty:ty, [$($about:literal)+], $($default:literal)?) => {
        $crate::Param {
            name: $crate::keyword(stringify!($param)),
            default: $crate::declare!(@default $($default)?),
            role: <$ty as $crate::FromArg>::ROLE,
            doc: &[$($about),+],
            python_type: <$ty as $crate::FromArg>::python_type,
        }
    };
    (@key) => { $crate::Keys::KEY };
    (@key alike) => { $crate::Keys::KEYS_ALIKE };
    (@keys) => { $crate::Keys::from_args };
    (@keys alike) => { $crate::Keys::first_from_args };
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
}

/// Implements [`Build`] for a declared op, by a closure of its arguments and the [`Builder`].
#[macro_export]
macro_rules! builds {
    ($op:ty, $build:expr) => {
        impl $crate::Build for $op {
            fn build(self, builder: &mut $crate::Builder) -> feedmill_core::Result<$crate::Action> {
                let build: fn($op, &mut $crate::Builder) -> feedmill_core::Result<_> = $build;
                build(self, builder)
            }
        }
    };
}
