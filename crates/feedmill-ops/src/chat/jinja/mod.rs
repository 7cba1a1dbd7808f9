//! Runs a Jinja template as Transformers does, within bounds on its time, memory and stack.
//!
//! MiniJinja's fuel pays for each instruction, and for each 64 bytes that a template makes. The
//! guards of `program` close the gaps in that.

mod json;
mod program;
mod python;
mod source;
mod sums;
mod values;

use std::borrow::Cow;

use feedmill_core::{Error, Result};
use minijinja::{Environment, ErrorKind, Value};

pub use self::json::dumps;
use self::program::{FROZEN, PAID, Program, SCANNED};
pub use self::python::{Date, is_space};
use self::source::{ONE, Source};
pub use self::values::{MOST_DEPTH, dict, named};

/// The fuel that any render has, which is 64 MB at most.
const FUEL: u64 = 1 << 20;

/// Some templates look through all the messages for each one. They get up to this much for it.
const MOST_SCAN_FUEL: u64 = 1 << 24;

/// In MiniJinja's measure, where a call counts 5 and a loop 1.
const RECURSION_LIMIT: usize = 150;

/// The parser and the compiler recurse once for each operator of a tag.
const COMPILER_STACK: usize = 64 << 20;

/// A compiled template.
pub struct Jinja {
    env: Environment<'static>,
    program: Program,
    /// The strings that it looks for in a text.
    pub sought: Vec<String>,
}

/// How much a template is given to render.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub messages: usize,
    pub bytes: usize,
}

impl Size {
    fn fuel(self) -> u64 {
        let messages = self.messages as u64;
        let scans = (32 * messages).saturating_mul(messages).min(MOST_SCAN_FUEL);
        FUEL.max(FUEL / 2 + self.bytes as u64 + 1024 * messages + scans)
    }
}

impl Jinja {
    pub fn compile(source: &str, today: Date) -> Result<Jinja> {
        let Source { text, sought } = Source::scan(source)?;
        let mut env = Environment::new();
        env.set_fuel(Some(FUEL));
        env.set_recursion_limit(RECURSION_LIMIT);
        python::install(&mut env);
        env.add_filter("tojson", json::tojson);
        env.add_filter(FROZEN, values::frozen);
        env.add_filter(PAID, values::paid);
        env.add_filter(SCANNED, values::scanned);
        env.add_filter(sums::SUMMED, sums::summed);
        env.add_global(ONE, 1);
        env.add_function("dict", values::make_dict);
        env.add_function("namespace", values::make_namespace);
        env.add_function("strftime_now", move |pattern: &str| today.format(pattern));
        env.add_function("raise_exception", |message: Value| {
            Err::<Value, _>(minijinja::Error::new(ErrorKind::EvalBlock, message.to_string()))
        });
        let compiler = std::thread::Builder::new().stack_size(COMPILER_STACK);
        let compiler = compiler.spawn(|| Program::compile(text).map_err(|it| describe(&it)));
        let compiler = compiler.map_err(|it| Error::recipe(format!("no thread starts: {it}")))?;
        let program = compiler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok(Jinja { env, program: program.map_err(Error::recipe)?, sought })
    }

    /// The template's text for the variables of the dict `context`.
    pub fn render(&self, context: Value, size: Size) -> Result<String> {
        let mut env = Cow::Borrowed(&self.env);
        if size.fuel() > FUEL {
            env.to_mut().set_fuel(Some(size.fuel()));
        }
        let capacity = size.bytes + 48 * size.messages + 256;
        self.program.run(&env, context, capacity).map_err(|error| Error::data(describe(&error)))
    }
}

fn describe(error: &minijinja::Error) -> String {
    let line = error.line().map_or(String::new(), |line| format!(" in line {line}"));
    let detail = error.detail().map_or_else(|| error.kind().to_string(), String::from);
    let detail = &detail[..detail.floor_char_boundary(500)];
    match error.kind() {
        ErrorKind::OutOfFuel => format!("it passes its limit of time and memory{line}"),
        ErrorKind::EvalBlock => format!("it raises \"{detail}\""),
        _ => format!("it fails{line}: {detail}"),
    }
}
