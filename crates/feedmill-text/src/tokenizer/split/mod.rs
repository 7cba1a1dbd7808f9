//! Splits a text into words by any regular expressions, as Hugging Face's `Split` and tiktoken do.
//!
//! A pattern becomes an automaton where it can, which takes linear time and no stack, however long
//! a run of one character is. One that looks back, or over a character ahead, is backtracked.

mod automaton;
pub mod char_sets;
mod oniguruma;
mod program;

use std::ops::Range;

use automaton::Automaton;
use fancy_regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::unicode;

/// The steps after which backtracking gives up. Each place that a search passes over is one.
const BACKTRACKS: usize = 1 << 28;

/// Steps, each of which splits the words of the one before.
pub struct Splitter(pub Vec<SplitStep>);

pub struct SplitStep {
    pub finder: MatchFinder,
    pub behavior: Behavior,
    /// Whether the text between the matches takes their role, and they take its role.
    pub invert: bool,
}

/// What becomes of a match.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
pub enum Behavior {
    Isolated,
    Removed,
    Contiguous,
    MergedWithPrevious,
    MergedWithNext,
}

pub enum MatchFinder {
    /// Each character that has this flag is a match.
    Flag(u16),
    Automaton(Box<Automaton>),
    Backtracking(Box<Regex>),
}

impl MatchFinder {
    /// Reads a pattern as tiktoken does.
    pub fn new(pattern: &str) -> Result<MatchFinder, String> {
        if let Some(automaton) = Automaton::new(pattern) {
            return Ok(MatchFinder::Automaton(Box::new(automaton)));
        }
        match RegexBuilder::new(pattern).backtrack_limit(BACKTRACKS).build() {
            Ok(regex) => Ok(MatchFinder::Backtracking(Box::new(regex))),
            Err(error) => Err(format!("the split pattern {pattern:?} cannot be read: {error}")),
        }
    }

    /// Reads a pattern as the Hugging Face wheel does.
    pub fn of_hugging_face(pattern: &str) -> Option<MatchFinder> {
        MatchFinder::new(&oniguruma::translate(pattern)?).ok()
    }

    #[inline(always)]
    fn each_match(
        &self,
        text: &str,
        mut each: impl FnMut(Range<usize>) -> Result<(), String>,
    ) -> Result<(), String> {
        match self {
            MatchFinder::Flag(flag) => text
                .match_indices(|c| unicode::is(c, *flag))
                .try_for_each(|(at, found)| each(at..at + found.len())),
            MatchFinder::Automaton(automaton) => automaton.each_match(text, each),
            MatchFinder::Backtracking(regex) => regex.find_iter(text).try_for_each(|found| {
                let gave_up = |error| format!("its split pattern gave up on this text: {error}");
                each(found.map_err(gave_up)?.range())
            }),
        }
    }
}

impl SplitStep {
    #[inline(always)]
    fn split(
        &self,
        text: &str,
        mut each: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<(), String> {
        // A part is a match or the text between two. The open word ends where the next part starts.
        let (mut start, mut previous) = (0, false);
        let mut close = |end: usize, is_match: Option<bool>| {
            let is_match = is_match.map(|is_match| is_match != self.invert);
            let goes_on = is_match.is_some_and(|is_match| match self.behavior {
                Behavior::Isolated | Behavior::Removed => false,
                Behavior::Contiguous => is_match == previous,
                Behavior::MergedWithPrevious => is_match && !previous,
                Behavior::MergedWithNext => previous && !is_match,
            });
            if !goes_on {
                if start < end && !(previous && self.behavior == Behavior::Removed) {
                    each(&text[start..end])?;
                }
                start = end;
            }
            previous = is_match.unwrap_or_default();
            Ok(())
        };
        let mut done = 0;
        self.finder.each_match(
            text,
            #[inline(always)]
            |found| {
                if done < found.start {
                    close(done, Some(false))?;
                }
                done = found.end;
                close(found.start, Some(true))
            },
        )?;
        if done < text.len() {
            close(done, Some(false))?;
        }
        close(text.len(), None)
    }
}

impl Splitter {
    /// Hands over the words, which are parts of `text` and not empty. Only backtracking can fail.
    pub fn each_word(&self, text: &str, each: &mut impl FnMut(&str)) -> Result<(), String> {
        split(&self.0, text, each)
    }
}

fn split(steps: &[SplitStep], text: &str, each: &mut impl FnMut(&str)) -> Result<(), String> {
    let Some((step, rest)) = steps.split_first() else {
        each(text);
        return Ok(());
    };
    step.split(
        text,
        #[inline(always)]
        |word| {
            if !rest.is_empty() {
                return split(rest, word, each);
            }
            each(word);
            Ok(())
        },
    )
}
