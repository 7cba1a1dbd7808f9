//! Matches a step's arguments to its op's parameters, as Python would.

use feedmill_core::{Error, Name, Result};

use super::{FromArg, OneOrMany, Param, Role, Spec};
use crate::kinds::Keys;
use crate::recipe::{
    Arg, Callee, Literal, Step, advice_on_keyword, advice_on_text, parse_literal, without_secrets,
};

/// A step's arguments, sorted by parameter.
#[derive(Debug)]
pub struct Args<'a> {
    spec: &'a Spec,
    step: &'a Step,
    /// For each parameter, the arguments that it takes.
    pub(super) given: Vec<Vec<&'a Arg>>,
}

impl<'a> Args<'a> {
    pub(super) fn bind(spec: &'a Spec, step: &'a Step) -> Result<Args<'a>> {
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

    fn error(&self, cause: String, arg: Option<&Arg>) -> Error {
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

const fn param(name: &'static str, default: &'static str, doc: &'static [&str]) -> Param {
    let python_type = <Option<Name>>::python_type;
    Param { name, default: Some(default), role: Role::Plain, doc, python_type }
}

impl Keys {
    /// The parameter `key`.
    pub const KEY: Param = param("key", "None", &["Stands for both `inkey` and `outkey`."]);

    /// The parameter `key` of an op that moves an image.
    pub const KEYS_ALIKE: Param = Param {
        doc: &["Stands for both `inkey` and `outkey`. A list of fields moves them all alike."],
        python_type: <Option<OneOrMany>>::python_type,
        ..Keys::KEY
    };

    /// The parameter `inkey`.
    pub const fn inkey(default: &'static str) -> Param {
        param("inkey", default, &["The field to read."])
    }

    /// The parameter `outkey`.
    pub const fn outkey(default: &'static str) -> Param {
        param("outkey", default, &["The field to write."])
    }

    /// As in big_vision, `key` wins, and `inkey` alone leaves the output at its default.
    pub fn from_args(args: &Args) -> Result<Keys> {
        let get = |name: &str| {
            let given = args.get::<Option<Name>>("key")?.or(args.get(name)?);
            given.ok_or_else(|| {
                args.error(format!("`{}` needs `key` or `{name}`", args.spec.name), None)
            })
        };
        Ok(Keys { input: get("inkey")?, output: get("outkey")? })
    }

    /// As [`Keys::from_args`], where `key` may be a list. The op is built for the first field.
    pub fn first_from_args(args: &Args) -> Result<Keys> {
        let Some(OneOrMany(names)) = args.get("key")? else { return Keys::from_args(args) };
        let first = names.first().ok_or_else(|| args.error("`key` names no field".into(), None))?;
        Ok(Keys { input: first.clone(), output: first.clone() })
    }

    /// The fields of a step whose `key` lists more than one.
    pub(super) fn several(step: &Step) -> Option<Vec<Name>> {
        let Callee::Op(spec) = &step.callee else { return None };
        let at = spec.params.iter().position(|param| param.name == "key")?;
        let args = Args::bind(spec, step).ok()?;
        let OneOrMany(names) = OneOrMany::from_arg(&args.given[at].first()?.value)?;
        (names.len() > 1).then_some(names)
    }
}
