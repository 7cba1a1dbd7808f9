//! A template's instructions, with guards among them.
//!
//! MiniJinja's fuel pays for a list, but not for what the list holds. Sixty lines of `[a, a]` would
//! make a value that takes years to print, and a loop one that overflows the stack when it is freed.
//! So each instruction that makes a container is followed by the filter [`FROZEN`], and each
//! comparison of two unknown values is preceded by [`PAID`]. [`SCANNED`] pays for finding a character in a text.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, Value};

use super::sums::{self, SUMMED};

pub const FROZEN: &str = "<frozen>";
pub const PAID: &str = "<paid>";
pub const SCANNED: &str = "<scanned>";

/// The tests that look only at a value's type.
const PLAIN_TESTS: &[&str] = &[
    "boolean",
    "defined",
    "false",
    "iterable",
    "mapping",
    "none",
    "number",
    "sequence",
    "string",
    "true",
    "undefined",
];

/// The usual filters that make no container.
const PLAIN_FILTERS: &[&str] =
    &["default", "join", "length", "lower", "replace", "safe", "string", "tojson", "trim", "upper"];

/// How many filters MiniJinja keeps at hand, by their number in a template.
const FILTER_SLOTS: u8 = 50;

pub struct Program {
    /// They borrow from `_source`, and are dropped before it.
    instructions: Instructions<'static>,
    _source: String,
}

impl Program {
    pub fn compile(source: String) -> Result<Program, Error> {
        // SAFETY: the text is on the heap, where it stays unchanged until the program is dropped.
        // Only `instructions` refers to it, and `run` hands out no reference.
        let text: &'static str = unsafe { &*std::ptr::from_ref(source.as_str()) };
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?;
        let mut generator = CodeGenerator::new("template", text);
        generator.compile_stmt(&machinery::parse(text, "template", syntax)?);
        Ok(Program { instructions: guarded(&generator.finish().0), _source: source })
    }

    pub fn run(&self, env: &Environment, context: Value, capacity: usize) -> Result<String, Error> {
        let (mut text, blocks) = (String::with_capacity(capacity), BTreeMap::new());
        let mut output = machinery::make_string_output(&mut text);
        machinery::eval(env, &self.instructions, context, &blocks, &mut output, AutoEscape::None)?;
        drop(output);
        Ok(text)
    }
}

/// Where the instruction may go on, other than at the next.
fn target<'a>(instruction: &'a mut Instruction) -> Option<&'a mut u32> {
    use Instruction::*;
    match instruction {
        Iterate(to) | Jump(to) | JumpIfFalse(to) | JumpIfFalseOrPop(to) | JumpIfTrueOrPop(to) => {
            Some(to)
        }
        BuildMacro(_, to, _) => Some(to),
        _ => None,
    }
}

fn guarded<'a>(plain: &Instructions<'a>) -> Instructions<'a> {
    use Instruction::*;
    let mut all = Vec::from_iter((0..).map_while(|at| plain.get(at).cloned()));
    let targets = BTreeSet::from_iter(all.iter_mut().filter_map(|it| target(it).copied()));
    let slots =
        all.iter().filter_map(|it| if let ApplyFilter(.., slot) = it { Some(*slot) } else { None });
    let taken = slots.max().map_or(0, |last| last.saturating_add(1));
    let slot = |offset| if taken < FILTER_SLOTS - 3 { taken + offset } else { u8::MAX };
    let [frozen, paid, scanned] = [(FROZEN, 0), (PAID, 1), (SCANNED, 2)]
        .map(|(name, offset)| ApplyFilter(name, Some(1), slot(offset)));
    let sums = sums::find(&all, &targets);
    let (mut guarded, mut places) = (Instructions::new(plain.name(), plain.source()), Vec::new());
    let (mut length, mut is_scalar, mut is_name) = (0, false, false);
    for (at, instruction) in (0..).zip(all) {
        // Whether the value on top of the stack is a constant text or number, however it got there.
        let follows_scalar = is_scalar && !targets.contains(&at);
        is_scalar = matches!(&instruction, LoadConst(value) if value.as_object().is_none());
        let follows_name = follows_scalar && is_name;
        is_name = matches!(&instruction, LoadConst(value) if value.as_str().is_some());
        let steps = match instruction {
            Add if let Some(&terms) = sums.get(&at) => {
                Vec::from_iter(terms.map(|terms| ApplyFilter(SUMMED, Some(terms), slot(3))))
            }
            GetItem if !follows_name => vec![Swap, scanned.clone(), Swap, instruction],
            PerformTest(name, ..) if !PLAIN_TESTS.contains(&name) => {
                vec![paid.clone(), instruction]
            }
            Add | Eq | Ne | Gt | Gte | Lt | Lte if follows_scalar => vec![instruction],
            Eq | Ne | Gt | Gte | Lt | Lte | In | CompareAndPreserve(_) => {
                vec![paid.clone(), instruction]
            }
            SetAttr(_) => vec![Swap, frozen.clone(), Swap, instruction],
            ApplyFilter(name, ..) if PLAIN_FILTERS.contains(&name) => vec![instruction],
            BuildList(Some(_)) | BuildTuple(_) | BuildMap(_) | Add | Mul | Slice
            | ApplyFilter(..) => {
                vec![instruction, frozen.clone()]
            }
            _ => vec![instruction],
        };
        places.push(length);
        for step in steps {
            length = 1 + guarded.add_with_line(step, plain.get_line(at).unwrap_or(0) as u16);
        }
    }
    for at in 0..length {
        if let Some(to) = guarded.get_mut(at).and_then(target) {
            *to = places.get(*to as usize).copied().unwrap_or(length);
        }
    }
    guarded
}
