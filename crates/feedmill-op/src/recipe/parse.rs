//! The grammar: steps between bars, each a name with Python's call syntax. Nothing is evaluated.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Error, Limits, Result};

use super::advice::{advice_on_op, left_out};
use super::lex::Lexer;
use super::text::Text;
use super::{Arg, Builder, Callee, Literal, Recipe, Spec, Step, Syntax};

const QUOTES: &str = "text goes in quotes";
const COMPARISON: &str = "a test is three arguments, as in `where(\"score\", \">\", 3)`";

pub(super) fn parse(text: Text, ops: &[&'static Spec], syntax: &Syntax) -> Result<Recipe> {
    let text = Arc::new(text);
    let mut parser = Parser { ops, ..Parser::new(&text, syntax) };
    let pipeline = parser.pipeline()?;
    match parser.words.peek() {
        None => Ok(pipeline),
        Some(_) if pipeline.steps.is_empty() => Err(parser.words.expected("a step")),
        Some(next) => {
            let error = parser.words.expected("`|` and a step");
            let joins = next.is_alphabetic() || matches!(next, '.' | ',' | ';');
            Err(if joins {
                error.hint("put `|` between steps, as in `shuffle | batch(8)`")
            } else {
                error
            })
        }
    }
}

/// Parses a lone literal, such as an argument's declared default.
pub fn parse_literal(content: &str) -> Result<Literal> {
    let text = Text::plain(content);
    let syntax = &Syntax::default();
    Parser::new(&text, syntax).value()
}

/// Parses a name with optional arguments that is no op, such as a tokenizer's `sp("a.model")`.
pub fn parse_call(content: &str) -> Result<(String, Vec<Arg>)> {
    let (text, syntax) = (Text::plain(content), &Syntax::default());
    let mut parser = Parser::new(&text, syntax);
    let (name, _) = parser.words.name().ok_or_else(|| parser.words.expected("a name"))?;
    let args = parser.args()?;
    match parser.words.peek() {
        None => Ok((name.into(), args)),
        Some(_) => Err(parser.words.expected("the end")),
    }
}

struct Parser<'a> {
    words: Lexer<'a>,
    text: &'a Arc<Text>,
    ops: &'a [&'static Spec],
    syntax: &'a Syntax,
    depth: usize,
    /// Deeper brackets than they allow are refused, so that no recipe can overflow the stack.
    limits: Limits,
}

impl<'a> Parser<'a> {
    fn new(text: &'a Arc<Text>, syntax: &'a Syntax) -> Parser<'a> {
        Parser {
            words: Lexer { text, at: 0 },
            text,
            ops: &[],
            syntax,
            depth: 0,
            limits: Limits::DEFAULT,
        }
    }

    fn pipeline(&mut self) -> Result<Recipe> {
        let mut steps = Vec::new();
        loop {
            if let Some((name, span)) = self.words.name() {
                steps.push(self.step(name, span)?);
            }
            if !self.words.eat('|') {
                return Ok(Recipe { steps });
            }
        }
    }

    fn step(&mut self, name: &str, span: Range<usize>) -> Result<Step> {
        let callee = self.callee(name).ok_or_else(|| self.unknown(name, span.clone()))?;
        let step = Step { callee, args: self.args()?, text: Arc::clone(self.text), span };
        step.check()?;
        if step.is_limits() {
            let mut builder = Builder { limits: self.limits, ..Builder::default() };
            step.build(&mut builder)?;
            self.limits = builder.limits;
        }
        Ok(step)
    }

    fn args(&mut self) -> Result<Vec<Arg>> {
        match self.words.peek() {
            Some('(') => Ok(self.bracketed(')', Self::arg)?.0),
            Some('0'..='9' | '"' | '\'') => {
                Err(self.words.expected("`(`").hint("arguments go in brackets, as in `batch(8)`"))
            }
            _ => Ok(Vec::new()),
        }
    }

    /// The user's op of that name, which a new built-in one must not displace; else the dialect's
    /// own, else the common one.
    fn callee(&self, name: &str) -> Option<Callee> {
        if let Some(function) = self.syntax.functions.iter().find(|f| f.name() == name) {
            return Some(Callee::Function(Arc::clone(function)));
        }
        let find = |name: &str| self.ops.iter().copied().find(|spec| spec.name == name);
        let common = name.strip_prefix("big_vision.").or(name.strip_prefix("scenic."));
        let own = find(&format!("{}.{name}", self.syntax.dialect.name()));
        own.or_else(|| find(name)).or_else(|| find(common?)).map(Callee::Op)
    }

    fn unknown(&self, name: &str, span: Range<usize>) -> Error {
        let functions = self.syntax.functions.iter().map(|function| function.name());
        let known = self.ops.iter().copied().map(|spec| spec.name).chain(functions);
        let rest = &self.words.text.content[span.end..];
        if let Some((cause, help)) = left_out(name, rest) {
            return self.words.error(cause, span).hint(help);
        }
        let (inside, next) = (self.depth > 0, rest.trim_start());
        let is_path = rest.starts_with(['/', '*', '-']) || rest.starts_with("://");
        let is_file = name.contains('.') && !name.starts_with("scenic.") && next.is_empty();
        let help = match name {
            "true" | "false" | "null" | "none" if inside => {
                "write `True`, `False` or `None`".into()
            }
            _ if inside && next.starts_with([',', ')', ']']) => QUOTES.into(),
            _ if inside && next.starts_with(':') => format!("a keyword is written `{name}=`"),
            _ if inside && next.starts_with(['<', '>', '=', '!']) => COMPARISON.into(),
            _ if is_path || is_file => {
                "a recipe names its files as in `read(\"data/*.jsonl\")`".into()
            }
            _ => advice_on_op(name, known),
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
        if self.depth >= self.limits.recipe_depth {
            let cause = format!("brackets nest over {} deep", self.limits.recipe_depth);
            let help = "if that is meant, start the recipe with `limits(recipe_depth=...)`";
            return Err(self.words.error(cause, opening).hint(help));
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
            Some(_) if self.words.starts_a_path() => {
                Err(self.words.expected("a value").hint(QUOTES))
            }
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
