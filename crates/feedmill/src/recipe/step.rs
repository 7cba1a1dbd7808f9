//! One step of a pipeline: what it calls, with which arguments, and where it was written.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use feedmill_core::{Error, Record, Result, wording};

use super::text::Text;
use super::{Literal, join, parse_literal, without_secrets};
use crate::op::{Action, Args, Builder, Function, Role, Spec};
use crate::source::Memory;
use crate::state::Upgrade;

/// An argument as it was written.
#[derive(Clone, Debug)]
pub struct Arg {
    /// The keyword, if it has one.
    pub name: Option<String>,
    /// The value.
    pub value: Literal,
    pub(crate) span: Range<usize>,
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name}={}", self.value),
            None => self.value.fmt(f),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Target {
    Op(&'static Spec),
    Function(Arc<dyn Function>),
    Records(Arc<[Record]>),
}

#[derive(Clone)]
pub(crate) struct Step {
    pub target: Target,
    pub args: Vec<Arg>,
    pub(super) text: Arc<Text>,
    /// Where the step's name is in `text`.
    pub(super) span: Range<usize>,
}

impl Step {
    /// A step that no recipe spells out.
    pub(super) fn unwritten(target: Target, args: Vec<Arg>) -> Step {
        let text = |content| Arc::new(Text { content, path: None });
        let mut step = Step { target, args, text: text(String::new()), span: 0..0 };
        let content = step.to_string();
        step.args.iter_mut().for_each(|arg| arg.span = 0..content.len());
        Step { span: 0..content.len(), text: text(content), ..step }
    }

    pub fn name(&self) -> &str {
        match &self.target {
            Target::Op(spec) => spec.name,
            Target::Function(function) => function.name(),
            Target::Records(_) => "from_records",
        }
    }

    /// Whether it is the built-in `limits`, which does nothing where it stands.
    pub fn is_limits(&self) -> bool {
        matches!(self.target, Target::Op(spec) if spec.name == "limits")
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
    pub(super) fn check(&self) -> Result<()> {
        match &self.target {
            Target::Op(spec) => (spec.check)(&Args::bind(spec, self)?),
            Target::Function(function) => {
                function.bind(&self.args).map(drop).map_err(|e| self.mark(e))
            }
            Target::Records(_) => Ok(()),
        }
    }

    pub fn build(&self, builder: &mut Builder) -> Result<Action> {
        match &self.target {
            Target::Op(spec) => (spec.build)(&Args::bind(spec, self)?, builder),
            Target::Function(function) => function.bind(&self.args).map(Action::Record),
            Target::Records(records) => Ok(Action::Source(Arc::new(Memory::new(records.clone())))),
        }
    }

    /// The step as a state records it. Defaults are left out, so that an op can gain arguments, and
    /// so are paths and models, which are compared by their content.
    pub fn fingerprint(&self, upgrade: &mut Upgrade) -> Result<String> {
        let spec = match &self.target {
            Target::Op(spec) => spec,
            Target::Function(_) => return Ok(self.to_string()),
            Target::Records(_) => return Ok(self.name().into()),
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
        let Target::Op(spec) = self.target else { return };
        for (at, arg) in self.args.iter_mut().enumerate() {
            let role = spec.param_for(at, arg.name.as_deref()).map(|at| spec.params[at].role);
            visit(&mut arg.value, role.unwrap_or(Role::Plain), folder);
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Records(records) => {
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
