//! One step of a pipeline: what it calls, with which arguments, and where it was written.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use feedmill_core::{Error, Record, Result, wording};

use super::text::Text;
use super::{Literal, join, parse_literal, without_secrets};
use crate::kinds::Map;
use crate::recipe::{Action, Args, Builder, FromArg, Role, Spec, Upgrade};
use crate::source::Memory;

/// An argument as it was written.
#[derive(Clone, Debug)]
pub struct Arg {
    /// The keyword, if it has one.
    pub name: Option<String>,
    /// The value.
    pub value: Literal,
    pub(super) span: Range<usize>,
}

impl Arg {
    /// An argument that no recipe spells out.
    pub fn unwritten(name: Option<String>, value: Literal) -> Arg {
        Arg { name, value, span: 0..0 }
    }
}

impl PartialEq for Arg {
    fn eq(&self, other: &Arg) -> bool {
        self.name == other.name && self.value == other.value
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name}={}", self.value),
            None => self.value.fmt(f),
        }
    }
}

/// A user's function, which a step can call.
pub trait Function: Any + Send + Sync {
    /// The step's name.
    fn name(&self) -> &str;

    /// The op for these arguments.
    fn bind(&self, args: &[Arg]) -> Result<Arc<dyn Map>>;
}

/// What a step calls.
#[derive(Clone)]
pub enum Callee {
    /// A built-in op.
    Op(&'static Spec),
    /// A user's function.
    Function(Arc<dyn Function>),
    /// The source of these records.
    Records(Arc<[Record]>),
}

/// One step of a recipe. Two are equal if they make the same call, wherever they were written.
#[derive(Clone)]
pub struct Step {
    /// What it calls.
    pub callee: Callee,
    /// The arguments, as they were written.
    pub args: Vec<Arg>,
    pub(super) text: Arc<Text>,
    /// Where the step's name is in `text`.
    pub(super) span: Range<usize>,
}

impl Step {
    /// A step that no recipe spells out.
    pub fn unwritten(callee: Callee, args: Vec<Arg>) -> Step {
        let mut step = Step { callee, args, text: Text::plain(""), span: 0..0 };
        let content = step.to_string();
        step.args.iter_mut().for_each(|arg| arg.span = 0..content.len());
        Step { span: 0..content.len(), text: Text::plain(content), ..step }
    }

    /// The name of what it calls.
    pub fn name(&self) -> &str {
        match &self.callee {
            Callee::Op(spec) => spec.name,
            Callee::Function(function) => function.name(),
            Callee::Records(_) => "from_records",
        }
    }

    /// Whether it is the built-in `limits`, which does nothing where it stands.
    pub fn is_limits(&self) -> bool {
        self.is_builtin("limits")
    }

    /// Whether it calls the built-in op `name`, and no function that is named so.
    pub fn is_builtin(&self, name: &str) -> bool {
        matches!(self.callee, Callee::Op(spec) if spec.name == name)
    }

    /// The value of the parameter `name` of a built-in op, or its default.
    pub fn arg<T: FromArg>(&self, name: &str) -> Option<T> {
        let Callee::Op(spec) = self.callee else { return None };
        Args::bind(spec, self).and_then(|args| args.get(name)).ok()
    }

    /// Shows `error` under this step's name.
    pub fn mark(&self, error: Error) -> Error {
        self.mark_arg(error, None, "")
    }

    /// Shows `error` under `arg`, or else under this step's name.
    pub fn mark_arg(&self, error: Error, arg: Option<&Arg>, label: &str) -> Error {
        let span = arg.map_or(&self.span, |arg| &arg.span);
        self.text.mark(error, span.clone(), label).in_step(self.name())
    }

    /// Checks the arguments against the declaration, touching no file.
    pub fn check(&self) -> Result<()> {
        match &self.callee {
            Callee::Op(spec) => (spec.check)(&Args::bind(spec, self)?),
            Callee::Function(function) => {
                function.bind(&self.args).map(drop).map_err(|e| self.mark(e))
            }
            Callee::Records(_) => Ok(()),
        }
    }

    /// Finds the files and models of the step itself, without expanding a task.
    pub fn build(&self, builder: &mut Builder) -> Result<Action> {
        match &self.callee {
            Callee::Op(spec) => (spec.build)(&Args::bind(spec, self)?, builder),
            Callee::Function(function) => function.bind(&self.args).map(Action::Map),
            Callee::Records(records) => Ok(Action::Source(Arc::new(Memory::new(records.clone())))),
        }
    }

    /// The step as a state records it. Defaults are left out, so that an op can gain arguments, and
    /// so are paths and models, which are compared by their content.
    pub(super) fn fingerprint(&self, upgrade: &mut Upgrade) -> Result<String> {
        let spec = match &self.callee {
            Callee::Op(spec) => spec,
            Callee::Function(_) => return Ok(self.to_string()),
            Callee::Records(_) => return Ok(self.name().into()),
        };
        let mut parts = Vec::new();
        for (param, args) in spec.params.iter().zip(Args::bind(spec, self)?.given) {
            let default = param.default.map(parse_literal).transpose()?.map(|d| d.to_string());
            match (param.role, &args[..]) {
                (Role::Paths | Role::Model, _) => {}
                (Role::Plain, args) => {
                    let given = args.first().map(|arg| arg.value.to_string());
                    let Some(value) = given.or(default.clone()) else { continue };
                    let is_default = Some(&value) == default.as_ref();
                    if upgrade.note(spec.name, (param.name, &value), is_default) || !is_default {
                        parts.push(format!("{}={value}", param.name));
                    }
                }
                _ => parts.extend(args.iter().map(ToString::to_string)),
            }
        }
        Ok(if parts.is_empty() {
            spec.name.into()
        } else {
            format!("{}({})", spec.name, join(parts))
        })
    }

    /// Makes relative paths start at `folder`. A model is a path only if it exists there.
    pub(super) fn rebase(&mut self, folder: &Path) {
        fn visit(value: &mut Literal, role: Role, folder: &Path) {
            match value {
                Literal::Pipeline(pipeline) => pipeline.rebase(folder),
                Literal::List(items) | Literal::Tuple(items) => {
                    items.iter_mut().for_each(|item| visit(item, role, folder));
                }
                Literal::Str(path) if !path.contains("://") && !path.starts_with("~/") => {
                    let joined = folder.join(&*path);
                    if role == Role::Paths || (role == Role::Model && joined.exists()) {
                        *path = joined.to_string_lossy().into_owned();
                    }
                }
                _ => {}
            }
        }
        let Callee::Op(spec) = self.callee else { return };
        for (at, arg) in self.args.iter_mut().enumerate() {
            let role = spec.param_for(at, arg.name.as_deref()).map(|at| spec.params[at].role);
            visit(&mut arg.value, role.unwrap_or(Role::Plain), folder);
        }
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Step) -> bool {
        self.name() == other.name() && self.args == other.args
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.callee {
            Callee::Records(records) => {
                write!(f, "from_records(<{}>)", wording::count(records.len() as u64, "record"))
            }
            _ if self.args.is_empty() => f.write_str(self.name()),
            _ => write!(f, "{}({})", self.name(), join(&self.args)),
        }
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&without_secrets(&self.to_string()))
    }
}
