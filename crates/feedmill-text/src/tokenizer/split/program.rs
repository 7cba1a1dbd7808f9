//! A pattern as a graph of single steps, whose forks are in the order in which backtracking tries them.

use fancy_regex::{Assertion, Expr, LookAround};
use regex_syntax::hir::ClassUnicode;

use super::char_sets::char_set;

const MOST_NODES: usize = 2000;
const ANY: &str = r"[\s\S]";
const IN_LINE: &str = r"[^\n]";

/// `set` is a place in [`Program::sets`], and the other numbers are places in [`Program::nodes`].
#[derive(Clone, Copy)]
pub enum Node {
    Match,
    /// Takes a character of the set.
    Char {
        set: usize,
        next: usize,
    },
    /// Goes on if the next character is in the set, or if it is not. The text's end is in no set.
    Peek {
        set: usize,
        wanted: bool,
        next: usize,
    },
    /// Tries the first, and then the second.
    Fork(usize, usize),
}

pub struct Program {
    pub nodes: Vec<Node>,
    pub sets: Vec<ClassUnicode>,
    pub start: usize,
}

impl Program {
    /// Gives `None` if the pattern needs more than these nodes, or can match nothing at all.
    pub fn new(pattern: &str) -> Option<Program> {
        let mut program = Program { nodes: vec![Node::Match], sets: Vec::new(), start: 0 };
        program.start = program.compile(&Expr::parse_tree(pattern).ok()?.expr, 0)?;
        (!program.can_skip(program.start, 0)).then_some(program)
    }

    /// Adds the nodes that match `expr` and go on to `next`, and returns the first.
    fn compile(&mut self, expr: &Expr, next: usize) -> Option<usize> {
        match expr {
            Expr::Empty => Some(next),
            Expr::Group(inner) => self.compile(inner, next),
            Expr::Concat(parts) => {
                parts.iter().try_rfold(next, |next, part| self.compile(part, next))
            }
            Expr::Alt(choices) => {
                let (last, others) = choices.split_last()?;
                let last = self.compile(last, next)?;
                others.iter().try_rfold(last, |later, choice| {
                    let first = self.compile(choice, next)?;
                    self.push(Node::Fork(first, later))
                })
            }
            Expr::Repeat { child, lo, hi, greedy } => {
                self.repeat(child, (*lo, *hi), *greedy, next, next)
            }
            // A possessive run may stop short of its limit only where it cannot go on.
            Expr::AtomicGroup(inner) => {
                let Expr::Repeat { child, lo, hi, greedy: true } = &**inner else { return None };
                let set = self.set_of(child)?;
                let early = self.push(Node::Peek { set, wanted: false, next })?;
                self.repeat(child, (*lo, *hi), true, early, next)
            }
            Expr::LookAround(inner, way @ (LookAround::LookAhead | LookAround::LookAheadNeg)) => {
                let set = self.set_of(inner)?;
                self.push(Node::Peek { set, wanted: *way == LookAround::LookAhead, next })
            }
            Expr::Assertion(end @ (Assertion::EndText | Assertion::EndLine { crlf: false })) => {
                let set =
                    self.set(if *end == Assertion::EndText { ANY } else { IN_LINE }, false)?;
                self.push(Node::Peek { set, wanted: false, next })
            }
            _ => {
                let set = self.set_of(expr)?;
                self.push(Node::Char { set, next })
            }
        }
    }

    /// Goes on to `next` after `most` turns, and to `early` after fewer.
    fn repeat(
        &mut self,
        body: &Expr,
        (least, most): (usize, usize),
        greedy: bool,
        early: usize,
        mut next: usize,
    ) -> Option<usize> {
        let fork = |turn| if greedy { Node::Fork(turn, early) } else { Node::Fork(early, turn) };
        // Engines differ on a turn that matches nothing.
        let turn = |program: &mut Program, next| {
            program.compile(body, next).filter(|&first| !program.can_skip(first, next))
        };
        if most == usize::MAX {
            next = self.push(Node::Match)?;
            self.nodes[next] = fork(turn(self, next)?);
        } else {
            for _ in 0..most.checked_sub(least)? {
                let first = turn(self, next)?;
                next = self.push(fork(first))?;
            }
        }
        (0..least).try_fold(next, |next, _| turn(self, next))
    }

    fn push(&mut self, node: Node) -> Option<usize> {
        self.nodes.push(node);
        (self.nodes.len() <= MOST_NODES).then_some(self.nodes.len() - 1)
    }

    /// The set of an expression that matches just one character.
    fn set_of(&mut self, expr: &Expr) -> Option<usize> {
        match expr {
            Expr::Any { newline } => self.set(if *newline { ANY } else { IN_LINE }, false),
            Expr::Literal { val, casei } => self.set(&regex_syntax::escape(val), *casei),
            Expr::Delegate { inner, casei, .. } => self.set(inner, *casei),
            _ => None,
        }
    }

    fn set(&mut self, pattern: &str, fold_case: bool) -> Option<usize> {
        let set = char_set(pattern, fold_case)?;
        self.sets.iter().position(|known| *known == set).or_else(|| {
            self.sets.push(set);
            Some(self.sets.len() - 1)
        })
    }

    /// Whether some way leads from one node to the other and takes no character.
    fn can_skip(&self, from: usize, to: usize) -> bool {
        let (mut seen, mut pending) = (vec![false; self.nodes.len()], vec![from]);
        while let Some(at) = pending.pop() {
            match self.nodes[at] {
                _ if std::mem::replace(&mut seen[at], true) => {}
                Node::Peek { next, .. } => pending.push(next),
                Node::Fork(first, second) => pending.extend([first, second]),
                Node::Match | Node::Char { .. } => {}
            }
        }
        seen[to]
    }
}
