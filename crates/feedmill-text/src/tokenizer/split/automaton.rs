//! A deterministic automaton that finds the matches that backtracking would.
//!
//! A state is the list of the nodes that backtracking could be at, in the order in which it would
//! try them. A step sees the next character before it takes it, so it can settle a look-ahead such
//! as `(?!\S)`, and it tells whether a match ended before that character.

use std::collections::BTreeSet;
use std::hint::select_unpredictable;
use std::ops::Range;

use hashbrown::HashMap;

use super::char_sets::CharSets;
use super::program::{Node, Program};

const MOST_STATES: usize = 1000;
/// A long search notes its state at each multiple of this many bytes.
const CHECKPOINT: usize = 128;
/// The state from which nothing matches.
const DEAD: usize = 0;

pub struct Automaton {
    sets: CharSets,
    /// A row for each state, with a step for each class and then one for the text's end.
    steps: Vec<AutomatonStep>,
    /// The length of a row. A state is the place of its row, and the second is where a search starts.
    width: usize,
}

#[derive(Clone, Copy)]
struct AutomatonStep {
    next: u32,
    ends_match: bool,
}

impl Automaton {
    /// Gives `None` for a pattern that needs backtracking, or too large a table.
    pub fn new(pattern: &str) -> Option<Automaton> {
        let program = Program::new(pattern)?;
        let sets = CharSets::new(&program.sets)?;
        let width = sets.members.len() + 1;
        let mut states = vec![Vec::new(), vec![program.start]];
        let mut numbers: HashMap<_, _> = states.iter().cloned().zip(0..).collect();
        let mut steps = Vec::new();
        while let Some(state) = states.get(steps.len() / width).cloned() {
            for &members in sets.members.iter().chain(&[0]) {
                let (nodes, ends_match) = advance(&program.nodes, &state, members);
                let number = *numbers.entry(nodes).or_insert_with_key(|nodes| {
                    states.push(nodes.clone());
                    states.len() - 1
                });
                steps.push(AutomatonStep { next: (number * width) as u32, ends_match });
            }
            if states.len() > MOST_STATES {
                return None;
            }
        }
        Some(Automaton { sets, steps, width })
    }

    /// Hands over the matches from left to right. None is empty.
    #[inline(always)]
    pub fn each_match<E>(
        &self,
        text: &str,
        mut each: impl FnMut(Range<usize>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut start, mut passed) = (0, BTreeSet::new());
        while start < text.len() {
            let end = self.match_end(text, start, &mut passed);
            if start < end {
                each(start..end)?;
                start = end;
            } else {
                start = text.ceil_char_boundary(start + 1);
            }
        }
        Ok(())
    }

    /// The end of the match at `start`, or `start` if there is none.
    ///
    /// An earlier search that `passed` a place ahead in some state found no match beyond it. Stopping
    /// there keeps a pattern such as `\s+$` from reading a run again for each of its characters.
    #[inline(always)]
    fn match_end(&self, text: &str, start: usize, passed: &mut BTreeSet<(usize, usize)>) -> usize {
        let (mut state, mut at, mut end) = (self.width, start, start);
        let mut checkpoint = (start / CHECKPOINT + 2) * CHECKPOINT;
        loop {
            for c in text[at..text.ceil_char_boundary(checkpoint)].chars() {
                let step = self.steps[state + self.sets.class(c)];
                end = select_unpredictable(step.ends_match, at, end);
                state = step.next as usize;
                if state == DEAD {
                    return end;
                }
                at += c.len_utf8();
            }
            if at == text.len() {
                return if self.steps[state + self.width - 1].ends_match { at } else { end };
            }
            if !passed.insert((at, state)) {
                return end;
            }
            checkpoint += CHECKPOINT;
        }
    }
}

/// The nodes after a character that is in the sets `members`, and whether a match ends before it.
fn advance(nodes: &[Node], state: &[usize], members: u128) -> (Vec<usize>, bool) {
    let holds = |set: usize| members >> set & 1 == 1;
    let (mut seen, mut after) = (vec![false; nodes.len()], Vec::new());
    let mut pending: Vec<_> = state.iter().rev().copied().collect();
    while let Some(at) = pending.pop() {
        match nodes[at] {
            _ if std::mem::replace(&mut seen[at], true) => {}
            // Backtracking would never try the nodes that are still pending.
            Node::Match => return (after, true),
            Node::Char { set, next } => after.extend(holds(set).then_some(next)),
            Node::Peek { set, wanted, next } => {
                pending.extend((holds(set) == wanted).then_some(next))
            }
            Node::Fork(first, second) => pending.extend([second, first]),
        }
    }
    (after, false)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

    use super::*;

    fn matches(automaton: &Automaton, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let each = |range| {
            found.push(range);
            Ok::<_, ()>(())
        };
        automaton.each_match(text, each).unwrap();
        found
    }

    #[test]
    fn it_finds_what_backtracking_finds() {
        const ATOM: &str = r"(a|b|é|\[ab\]|\[\^a\]|\\s|\.|\(\?i:A\)|\(\?:ab\|a\)|\(\?:a\|ab\))";
        const REPEAT: &str = r"(|||\?|\*|\+|\?\+|\+\+|\+\?|\{1,3\}|\{2\}|\{1,2\}\+)";
        const LOOK: &str = r"(|||||\(\?!a\)|\(\?=\\s\)|\$|\(\?m:\$\))";
        let branch = format!("({ATOM}{REPEAT}{LOOK}){{1,3}}");
        let patterns =
            prop::string::string_regex(&format!(r"{branch}(\|{branch}){{0,2}}")).unwrap();
        let texts = prop::collection::vec("[aabAé \n😀]{0,12}", 20);
        let config = Config { cases: 400, failure_persistence: None, ..Config::default() };
        let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let compiled = std::cell::Cell::new(0);
        let result =
            TestRunner::new_with_rng(config, rng).run(&(patterns, texts), |(pattern, texts)| {
                let Some(automaton) = Automaton::new(&pattern) else { return Ok(()) };
                compiled.set(compiled.get() + 1);
                let oracle = fancy_regex::Regex::new(&pattern).unwrap();
                for text in texts {
                    let expected = oracle.find_iter(&text).map(|found| found.unwrap().range());
                    prop_assert_eq!(matches(&automaton, &text), expected.collect::<Vec<_>>());
                }
                Ok(())
            });
        result.unwrap();
        assert!(compiled.get() > 200);
    }

    #[test]
    fn a_run_that_fails_at_its_end_is_not_read_again_for_each_character() {
        let (automaton, run) = (Automaton::new(r"\s+$|x").unwrap(), 200_000);
        let text = format!("{0}x{0}", " ".repeat(run));
        assert_eq!(matches(&automaton, &text), [run..run + 1, run + 1..text.len()]);
    }
}
