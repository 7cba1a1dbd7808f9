//! `feedmill ops`.

use std::io::{self, Write};

use clap::Args;
use feedmill::Error;
use feedmill::op::{Param, Role, Spec};
use feedmill_core::wording::did_you_mean;
use serde_json::{Value, json};

use crate::Failure;

#[derive(Args)]
pub struct OpsArgs {
    /// The op to describe
    name: Option<String>,
    /// Print the declarations as JSON
    #[arg(long)]
    json: bool,
}

impl OpsArgs {
    pub fn execute(self) -> Result<(), Failure> {
        let chosen = |spec: &&Spec| self.name.as_deref().is_none_or(|name| name == spec.name);
        let specs: Vec<_> = feedmill::ops().filter(chosen).collect();
        let mut out = io::stdout().lock();
        match (&self.name, &specs[..]) {
            (Some(name), []) => {
                let help = did_you_mean(name, feedmill::ops().map(|spec| spec.name));
                Err(Error::recipe(format!("there is no op `{name}`")).with_help(help))?;
            }
            _ if self.json => {
                writeln!(out, "{}", Value::from_iter(specs.into_iter().map(declaration)))?
            }
            (Some(_), [spec]) => {
                writeln!(out, "{}\n\n{}", spec.signature(), spec.doc())?;
                for param in spec.params {
                    writeln!(out, "\n  {}: {}", param.name, param.python_type())?;
                    param.doc().lines().try_for_each(|line| writeln!(out, "      {line}"))?;
                }
            }
            _ => {
                let width = specs.iter().map(|spec| spec.name.len()).max().unwrap_or(0);
                specs.iter().try_for_each(|spec| {
                    writeln!(out, "{:width$}  {}", spec.name, spec.summary())
                })?;
                writeln!(out, "\n`feedmill ops NAME` describes one.")?;
            }
        }
        Ok(())
    }
}

fn declaration(spec: &Spec) -> Value {
    let param = |param: &Param| {
        let stars = match param.role {
            Role::Rest => "*",
            Role::Keywords => "**",
            _ => "",
        };
        let Param { name, default, .. } = param;
        json!({ "name": name, "stars": stars, "type": param.python_type(), "default": default, "doc": param.doc() })
    };
    let params: Vec<_> = spec.params.iter().map(param).collect();
    json!({ "name": spec.name, "signature": spec.signature(), "doc": spec.doc(), "params": params })
}
