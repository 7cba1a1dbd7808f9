//! Sorts all characters into the few classes that some sets of characters tell apart.

use std::collections::BTreeMap;

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

const FIRST_PLANE: usize = 0x10000;

/// The characters of a pattern such as `[^\r\n\p{L}]`, if it always matches just one.
pub fn char_set(pattern: &str, fold_case: bool) -> Option<ClassUnicode> {
    match ParserBuilder::new().case_insensitive(fold_case).build().parse(pattern).ok()?.into_kind()
    {
        HirKind::Class(Class::Unicode(set)) => Some(set),
        HirKind::Literal(literal) => {
            let c = str::from_utf8(&literal.0).ok()?.parse().ok()?;
            Some(ClassUnicode::new([ClassUnicodeRange::new(c, c)]))
        }
        _ => None,
    }
}

pub struct CharSets {
    /// The class of each character of the first plane.
    plane: Box<[u8; FIRST_PLANE]>,
    /// Each run's first code point, and the class up to the next run.
    runs: Vec<(u32, u8)>,
    /// For each class, a bit for each set that holds it.
    pub members: Vec<u128>,
}

impl CharSets {
    /// Gives `None` for over 128 sets, or over 256 classes.
    pub fn new(sets: &[ClassUnicode]) -> Option<CharSets> {
        let mut edges = BTreeMap::from([(0, 0)]);
        for (set, place) in sets.iter().zip(0..) {
            let bit = 1_u128.checked_shl(place)?;
            for edge in set.iter().flat_map(|range| [range.start() as u32, range.end() as u32 + 1])
            {
                *edges.entry(edge).or_default() ^= bit;
            }
        }
        let (mut members, mut runs, mut inside) = (Vec::new(), Vec::new(), 0);
        let mut plane = Vec::with_capacity(FIRST_PLANE);
        for (edge, flipped) in edges {
            inside ^= flipped;
            let class = members.iter().position(|&known| known == inside).unwrap_or_else(|| {
                members.push(inside);
                members.len() - 1
            });
            plane.resize(FIRST_PLANE.min(edge as usize), runs.last().map_or(0, |&(_, last)| last));
            runs.push((edge, u8::try_from(class).ok()?));
        }
        plane.resize(FIRST_PLANE, runs.last()?.1);
        Some(CharSets { plane: plane.try_into().ok()?, runs, members })
    }

    #[inline(always)]
    pub fn class(&self, c: char) -> usize {
        let later = || crate::tokenizer::unicode::run_of(&self.runs, c);
        self.plane.get(c as usize).copied().unwrap_or_else(later).into()
    }
}
