//! The grammar: steps between bars, each a name with Python's call syntax. Nothing is evaluated.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Error, Result, wording};

use super::lex::Lexer;
use super::text::Text;
use super::{Arg, Literal, Pipeline, Step, Syntax, Target};
use crate::ops;

/// Deeper brackets than this are refused, so that no recipe can overflow the stack.
const MOST_DEPTH: usize = 32;

const QUOTES: &str = "text goes in quotes";

pub(super) fn parse(text: Text, syntax: &Syntax) -> Result<Pipeline> {
    let text = Arc::new(text);
    let mut parser = Parser { words: Lexer { text: &text, at: 0 }, text: &text, syntax, depth: 0 };
    let pipeline = parser.pipeline()?;
    match parser.words.peek() {
        None => Ok(pipeline),
        Some(_) if pipeline.steps.is_empty() => Err(parser.words.expected("a step")),
        Some(_) => Err(parser.words.expected("`|` and a step")),
    }
}

/// Parses a lone literal, such as an argument's declared default.
pub(crate) fn parse_literal(content: &str) -> Result<Literal> {
    let text = Arc::new(Text { content: content.into(), path: None });
    let syntax = &Syntax::default();
    Parser { words: Lexer { text: &text, at: 0 }, text: &text, syntax, depth: 0 }.value()
}

/// Parses a name with optional arguments that is no op, such as a tokenizer's `sp("a.model")`.
pub(crate) fn parse_call(content: &str) -> Result<(String, Vec<Arg>)> {
    let (text, syntax) =
        (Arc::new(Text { content: content.into(), path: None }), &Syntax::default());
    let mut parser = Parser { words: Lexer { text: &text, at: 0 }, text: &text, syntax, depth: 0 };
    let (name, _) = parser.words.name().ok_or_else(|| parser.words.expected("a name"))?;
    let args = parser.args()?;
    match parser.words.peek() {
        None => Ok((name.into(), args)),
        Some(_) => Err(parser.words.expected("the end")),
    }
}

/// Why an op of big_vision's configs is missing here, and what to do. `rest` follows its name.
fn left_out(name: &str, rest: &str) -> Option<(&'static str, &'static str)> {
    let quoted = |args: &str| args.trim_start().starts_with(['"', '\'']);
    match name.strip_prefix("big_vision.").unwrap_or(name) {
        "render_unifont" => Some((
            "`render_unifont` is left out of Feedmill: it serves CLIPPO alone, and needs GNU Unifont",
            "render the text in Python, in a function that `@fm.op` gives a name",
        )),
        "map" if rest.trim_start().strip_prefix('(').is_some_and(quoted) => Some((
            "`map(\"...\")` is left out of Feedmill: big_vision publishes neither it nor its tables",
            "map the labels in Python, in a function that `@fm.op` gives a name",
        )),
        _ => None,
    }
}

struct Parser<'a> {
    words: Lexer<'a>,
    text: &'a Arc<Text>,
    syntax: &'a Syntax,
    depth: usize,
}

impl Parser<'_> {
    fn pipeline(&mut self) -> Result<Pipeline> {
        let mut steps = Vec::new();
        loop {
            if let Some((name, span)) = self.words.name() {
                steps.push(self.step(name, span)?);
            }
            if !self.words.eat('|') {
                return Ok(Pipeline { steps });
            }
        }
    }

    fn step(&mut self, name: &str, span: Range<usize>) -> Result<Step> {
        let target = self.target(name).ok_or_else(|| self.unknown(name, span.clone()))?;
        let step = Step { target, args: self.args()?, text: Arc::clone(self.text), span };
        step.check()?;
        Ok(step)
    }

    fn args(&mut self) -> Result<Vec<Arg>> {
        match self.words.peek() {
            Some('(') => Ok(self.bracketed(')', Self::arg)?.0),
            _ => Ok(Vec::new()),
        }
    }

    /// The user's op of that name, which a new built-in one must not displace; else the dialect's
    /// own, else the common one.
    fn target(&self, name: &str) -> Option<Target> {
        if let Some(function) = self.syntax.functions.iter().find(|f| f.name() == name) {
            return Some(Target::Function(Arc::clone(function)));
        }
        let find = |name: &str| ops::all().find(|spec| spec.name == name);
        let common = name.strip_prefix("big_vision.").or(name.strip_prefix("scenic."));
        let own = find(&format!("{}.{name}", self.syntax.dialect.name()));
        own.or_else(|| find(name)).or_else(|| find(common?)).map(Target::Op)
    }

    fn unknown(&self, name: &str, span: Range<usize>) -> Error {
        let functions = self.syntax.functions.iter().map(|function| function.name());
        let known = ops::all().map(|spec| spec.name).chain(functions);
        if let Some((cause, help)) = left_out(name, &self.words.text.content[span.end..]) {
            return self.words.error(cause, span).hint(help);
        }
        let help = match name {
            "map" | "filter" | "from_records" => {
                format!("`{name}` exists in Python alone; `@fm.op` gives a function a name here")
            }
            _ if self.depth > 0
                && self.words.text.content[span.end..].starts_with([',', ')', ']']) =>
            {
                match name {
                    "true" | "false" | "null" | "none" => "write `True`, `False` or `None`".into(),
                    _ => QUOTES.into(),
                }
            }
            _ => wording::did_you_mean(name, known).unwrap_or("`feedmill ops` lists them".into()),
        };
        self.words.error(format!("there is no op `{name}`"), span).with_help(help)
    }

    /// Items up to `close`, with the lexer on the opening bracket, and whether a comma came last.
    fn bracketed<T>(
        &mut self,
        close: char,
        item: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<(Vec<T>, bool)> {
        let opening = self.words.at..self.words.at + 1;
        if self.depth == MOST_DEPTH {
            return Err(self.words.error(format!("brackets nest over {MOST_DEPTH} deep"), opening));
        }
        (self.words.at, self.depth) = (opening.end, self.depth + 1);
        let (mut items, mut comma) = (Vec::new(), true);
        while !self.words.eat(close) {
            if matches!(self.words.peek(), None | Some('|')) {
                return Err(self.words.error("this bracket never closes", opening));
            } else if !comma {
                return Err(self.words.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
            comma = self.words.eat(',');
        }
        self.depth -= 1;
        Ok((items, comma))
    }

    fn arg(&mut self) -> Result<Arg> {
        let start = self.words.at;
        let name = self.words.name().filter(|_| self.words.eat('=')).map(|(name, _)| name.into());
        if name.is_none() {
            self.words.at = start;
        }
        let value = self.value()?;
        Ok(Arg { name, value, span: start..self.words.at })
    }

    fn value(&mut self) -> Result<Literal> {
        match self.words.peek() {
            Some('"' | '\'') => self.words.string(false).map(Literal::Str),
            Some('0'..='9' | '-' | '+' | '.') => self.words.number(),
            Some('[') => Ok(Literal::List(self.bracketed(']', Self::value)?.0)),
            Some('{') => Ok(Literal::Dict(self.bracketed('}', Self::entry)?.0)),
            Some('(') => Ok(match self.bracketed(')', Self::value)? {
                (mut items, false) if items.len() == 1 => items.remove(0),
                (items, _) => Literal::Tuple(items),
            }),
            _ => {
                let start = self.words.at;
                match self.words.name() {
                    None => Err(self.words.expected("a value")),
                    Some(("None", _)) => Ok(Literal::None),
                    Some(("True", _)) => Ok(Literal::Bool(true)),
                    Some(("False", _)) => Ok(Literal::Bool(false)),
                    Some(("r", _)) if matches!(self.words.peek(), Some('"' | '\'')) => {
                        self.words.string(true).map(Literal::Str)
                    }
                    Some((_, span)) if self.text.content[span.end..].starts_with(['-', '/']) => {
                        Err(self.words.error("expected a value", span).hint(QUOTES))
                    }
                    Some(_) => {
                        self.words.at = start;
                        self.pipeline().map(Literal::Pipeline)
                    }
                }
            }
        }
    }

    fn entry(&mut self) -> Result<(Literal, Literal)> {
        let key = self.value()?;
        if !self.words.eat(':') {
            return Err(self.words.expected("`:`"));
        }
        Ok((key, self.value()?))
    }
}
