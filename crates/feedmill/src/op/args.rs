//! Matches a step's arguments to its op's parameters, as Python would.

use feedmill_core::{Error, Result};

use super::{FromArg, Role, Spec};
use crate::recipe::{
    Arg, Literal, Step, advice_on_keyword, advice_on_text, parse_literal, without_secrets,
};

/// A step's arguments, sorted by parameter.
#[derive(Debug)]
pub(crate) struct Args<'a> {
    spec: &'a Spec,
    step: &'a Step,
    /// For each parameter, the arguments that it takes.
    pub given: Vec<Vec<&'a Arg>>,
}

impl<'a> Args<'a> {
    pub fn bind(spec: &'a Spec, step: &'a Step) -> Result<Args<'a>> {
        let mut args = Args { spec, step, given: vec![Vec::new(); spec.params.len()] };
        let op = spec.name;
        for (position, arg) in step.args.iter().enumerate() {
            let keyword = arg.name.as_deref();
            if keyword.is_none() && position > 0 && step.args[position - 1].name.is_some() {
                return Err(args.error("a positional argument follows a keyword".into(), Some(arg)));
            }
            let Some(at) = spec.param_for(position, keyword) else {
                let known: Vec<_> = spec.params.iter().map(|param| param.name).collect();
                return Err(match keyword {
                    None => args.error(format!("`{op}` takes no further argument here"), Some(arg)),
                    Some(name) => args
                        .error(format!("`{op}` has no argument `{name}`"), Some(arg))
                        .with_help(advice_on_keyword(name, &known)),
                });
            };
            let repeated = match spec.params[at].role {
                Role::Rest => false,
                Role::Keywords => args.given[at].iter().any(|other| other.name == arg.name),
                _ => !args.given[at].is_empty(),
            };
            if repeated {
                let name = keyword.unwrap_or_default();
                return Err(args.error(format!("`{op}` is given `{name}` twice"), Some(arg)));
            }
            args.given[at].push(arg);
        }
        Ok(args)
    }

    pub fn op(&self) -> &str {
        self.spec.name
    }

    pub fn error(&self, cause: String, arg: Option<&Arg>) -> Error {
        let example = self.spec.doc.iter().find_map(|line| line.trim().strip_prefix("Example: "));
        let example = example.map_or(String::new(), |example| format!("\nexample: {example}"));
        let help = format!("the call is `{}`{example}", self.spec.signature());
        self.step.mark_arg(Error::recipe(cause).with_help(help), arg, "")
    }

    /// The value of the parameter `name`, or its default.
    pub fn get<T: FromArg>(&self, name: &str) -> Result<T> {
        let at = self.spec.params.iter().position(|param| param.name == name);
        let at = at.expect("`declare!` asks only for its own parameters");
        let (given, op) = (&self.given[at], self.spec.name);
        let entry =
            |arg: &&Arg| (Literal::Str(arg.name.clone().unwrap_or_default()), arg.value.clone());
        let value = match (T::ROLE, given.first(), self.spec.params[at].default) {
            (Role::Rest, ..) => Literal::List(given.iter().map(|arg| arg.value.clone()).collect()),
            (Role::Keywords, ..) => Literal::Dict(given.iter().map(entry).collect()),
            (_, Some(arg), _) => arg.value.clone(),
            (_, None, Some(default)) => parse_literal(default)?,
            (_, None, None) => return Err(self.error(format!("`{op}` needs `{name}`"), None)),
        };
        T::from_arg(&value).ok_or_else(|| {
            let (expected, shown) = (T::expected(), without_secrets(&value.to_string()));
            let cause = format!("`{name}` of `{op}` must be {expected}, not {shown}");
            let advice = value.as_str().and_then(|text| advice_on_text(name, text, &expected));
            self.error(cause, given.first().copied()).with_help(advice)
        })
    }
}
