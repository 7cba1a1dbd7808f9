//! The unigram model: the split whose pieces' scores have the highest sum.
//!
//! Splits often tie ("x" + "xx" against "xx" + "x"), and then rounding decides, so each oracle's
//! arithmetic is followed exactly. Hugging Face starts each word at zero, in `f64`. SentencePiece
//! carries one `f32` through the whole text, so there a word's ids depend on all that came before
//! it. The cache then holds a proposal: the ids, and a bound on the running score below which
//! rounding cannot change them. A word that is past its bound is searched again.

use std::hint::select_unpredictable;

use super::{ByteIds, push_bytes};
use crate::tokenizer::trie::Trie;
use crate::tokenizer::{SentencePieceLibrary, WORD_START};

/// How much worse than the worst piece an unknown character scores.
pub const UNKNOWN_PENALTY: f64 = 10.0;
/// Scores stay within this, so that no sum of them overflows.
pub const SCORE_LIMIT: f64 = 1e20;
/// SentencePiece moves its scores back to zero when they pass this.
const REBASE_AT: f64 = 100_000.0;

pub struct Unigram {
    pub trie: Trie,
    /// Each piece's score, by id.
    pub scores: Vec<f64>,
    pub unk: u32,
    pub unk_score: f64,
    /// If set, unknown characters become their bytes. Otherwise a run of them becomes `unk`.
    pub bytes: Option<ByteIds>,
    /// Whose arithmetic [`encode_from`](Self::encode_from) follows.
    pub library: SentencePieceLibrary,
}

/// An arithmetic for the search.
trait Arithmetic {
    /// Whether scores beyond [`REBASE_AT`] are moved back.
    const REBASES: bool = false;
    /// Whether each node also keeps its second-best score.
    const RANKS: bool = false;

    fn add(path: f64, piece: f64) -> f64 {
        path + piece
    }

    /// Adds the penalty of an unknown character to a path's score.
    fn add_unknown(path: f64, penalty: f64) -> f64 {
        Self::add(path, penalty)
    }

    /// What a node keeps of the sum that won it.
    fn store(sum: f64) -> f64 {
        sum
    }
}

/// Hugging Face's arithmetic, in `f64`.
struct DoublePrecision;
impl Arithmetic for DoublePrecision {}

/// Hugging Face's arithmetic, keeping what a proposal's bound needs.
struct Ranking;
impl Arithmetic for Ranking {
    const RANKS: bool = true;
}

/// SentencePiece's arithmetic from 0.2.2 on, in `f32`.
struct SinglePrecision;
impl Arithmetic for SinglePrecision {
    const REBASES: bool = true;

    fn add(path: f64, piece: f64) -> f64 {
        f64::from(path as f32 + piece as f32)
    }
}

/// SentencePiece's arithmetic up to 0.2.1, as in TensorFlow Text: sums are `f64`, stored as `f32`.
struct MixedPrecision;
impl Arithmetic for MixedPrecision {
    fn add_unknown(path: f64, penalty: f64) -> f64 {
        SinglePrecision::add(path, penalty)
    }

    fn store(sum: f64) -> f64 {
        f64::from(sum as f32)
    }
}

/// The last piece of the best path to one byte.
#[derive(Clone, Copy)]
struct LatticeNode {
    score: f64,
    id: u32,
    len: u32,
}

const UNREACHED: LatticeNode = LatticeNode { score: f64::NEG_INFINITY, id: 0, len: 0 };

#[derive(Default)]
pub struct Lattice {
    nodes: Vec<LatticeNode>,
    runners_up: Vec<f64>,
}

impl Lattice {
    /// Offers a piece as the end of a path. Of equal paths, the one offered first stays.
    #[inline(always)]
    fn offer<R: Arithmetic>(&mut self, end: usize, candidate: LatticeNode) {
        let node = &mut self.nodes[end];
        if R::RANKS {
            let runner_up = &mut self.runners_up[end];
            *runner_up = runner_up.max(node.score.min(candidate.score));
        }
        let wins = candidate.score > node.score;
        // Field by field, since a choice between whole nodes would go through memory.
        node.id = select_unpredictable(wins, candidate.id, node.id);
        node.len = select_unpredictable(wins, candidate.len, node.len);
        node.score = if wins { R::store(candidate.score) } else { node.score };
    }

    /// The best path's nodes and their ends, last first.
    fn path(&self) -> impl Iterator<Item = (usize, LatticeNode)> {
        let ends = std::iter::successors(Some(self.nodes.len() - 1), |&end| {
            Some(end - self.nodes[end].len as usize)
        });
        ends.take_while(|&end| end > 0).map(|end| (end, self.nodes[end]))
    }
}

impl Unigram {
    /// Appends a word's ids by Hugging Face's rule.
    pub fn encode(&self, word: &[u8], lattice: &mut Lattice, ids: &mut Vec<u32>) {
        self.search::<DoublePrecision>(word, 0.0, lattice);
        self.emit(word, lattice, ids);
    }

    /// Appends a chunk's ids by SentencePiece's rule, and returns the new running score.
    #[inline(never)]
    pub fn encode_from(
        &self,
        score: f32,
        chunk: &[u8],
        lattice: &mut Lattice,
        ids: &mut Vec<u32>,
    ) -> f32 {
        match self.library {
            SentencePieceLibrary::SentencePiece => {
                self.search::<SinglePrecision>(chunk, f64::from(score), lattice)
            }
            SentencePieceLibrary::TensorFlowText => {
                self.search::<MixedPrecision>(chunk, f64::from(score), lattice)
            }
        };
        self.emit(chunk, lattice, ids);
        lattice.nodes[chunk.len()].score as f32
    }

    /// Appends a chunk's likely ids and then their bound. Unless the proposal is going to be
    /// `reused`, a search for it would be wasted, and its bound is zero.
    pub fn propose(&self, chunk: &[u8], reused: bool, lattice: &mut Lattice, ids: &mut Vec<u32>) {
        if reused {
            let reach = self.search::<Ranking>(chunk, 0.0, lattice);
            // The ids of unknown text do not tell its score, and `accept` adds in `f32`.
            let is_single = |score: f64| f64::from(score as f32) == score;
            let adds_up = |id: u32| id != self.unk && is_single(self.scores[id as usize]);
            if lattice.path().all(|(_, node)| adds_up(node.id)) {
                let leads = lattice.path().map(|(end, node)| node.score - lattice.runners_up[end]);
                // A sum of size `s` is rounded by at most `s / 2^24`, and each of two rival paths
                // has at most one sum for each byte. The spare byte and unit absorb second-order
                // errors.
                let size = leads.fold(f64::INFINITY, f64::min) * f64::from(1 << 24)
                    / (2 * (chunk.len() + 1)) as f64;
                self.emit(chunk, lattice, ids);
                ids.push((size.min(REBASE_AT) - reach - 1.0) as u32);
                return;
            }
        }
        ids.push(0);
    }

    /// Takes the bound off the proposal in `ids[from..]`. If `score` is within it, adds the pieces.
    #[inline(always)]
    pub fn accept(&self, score: &mut f32, ids: &mut Vec<u32>, from: usize) -> bool {
        let holds = ids.pop().is_some_and(|bound| score.abs() < bound as f32);
        if holds {
            for id in &ids[from..] {
                *score += self.scores[(id & !WORD_START) as usize] as f32;
            }
        }
        holds
    }

    /// Fills the lattice. If `R` ranks, returns the largest size of any sum.
    #[inline]
    fn search<R: Arithmetic>(&self, text: &[u8], score: f64, lattice: &mut Lattice) -> f64 {
        lattice.nodes.clear();
        lattice.nodes.resize(text.len() + 1, UNREACHED);
        lattice.nodes[0].score = score;
        if R::RANKS {
            lattice.runners_up.clear();
            lattice.runners_up.resize(text.len() + 1, f64::NEG_INFINITY);
        }
        let (mut start, mut frontier, mut reach) = (0, 0, 0f64);
        while let Some(lead_byte) = text.get(start) {
            let mut so_far = lattice.nodes[start].score;
            if R::REBASES && so_far.abs() > REBASE_AT {
                for node in &mut lattice.nodes[start..=frontier] {
                    node.score = R::add(node.score, -so_far);
                }
                so_far = 0.0;
            }
            if !(R::REBASES || R::RANKS || lead_byte.is_ascii()) && frontier <= start {
                // A run of unknown characters has one path, and becomes one node.
                let first = start;
                while let Some(len) = self.foreign_char(&text[start..]) {
                    (so_far, start) =
                        (R::store(R::add_unknown(so_far, self.unk_score)), start + len);
                }
                if start > first {
                    let (id, len) = (self.unk, (start - first) as u32);
                    lattice.nodes[start] = LatticeNode { score: so_far, id, len };
                    continue;
                }
            }
            let mut offer = |len: usize, id: u32, score: f64| {
                frontier = frontier.max(start + len);
                if R::RANKS {
                    reach = reach.max(score.abs());
                }
                lattice.offer::<R>(start + len, LatticeNode { score, id, len: len as u32 });
            };
            let char_len = (lead_byte.leading_ones() as usize).max(1);
            let (mut node, mut is_known) = (self.trie.root(), false);
            for (len, &byte) in (1..).zip(&text[start..]) {
                let Some(child) = self.trie.child(node, byte) else { break };
                node = child;
                if let Some(id) = node.value() {
                    offer(len, id, R::add(so_far, self.scores[id as usize]));
                    is_known |= len == char_len;
                }
            }
            if !is_known {
                offer(char_len, self.unk, R::add_unknown(so_far, self.unk_score));
            }
            start += char_len;
        }
        reach
    }

    /// The length of the first character, if it is not ASCII and no piece starts with it.
    #[inline(always)]
    fn foreign_char(&self, text: &[u8]) -> Option<usize> {
        let len = Some(text.first()?.leading_ones() as usize).filter(|&len| len > 0)?;
        let node =
            text[..len].iter().try_fold(self.trie.root(), |n, &byte| self.trie.child(n, byte));
        node.is_none().then_some(len)
    }

    fn emit(&self, text: &[u8], lattice: &Lattice, ids: &mut Vec<u32>) {
        let first = ids.len();
        let mut before_unknown = false;
        for (end, node) in lattice.path() {
            let piece = &text[end - node.len as usize..end];
            let is_unknown = node.id == self.unk;
            match &self.bytes {
                Some(bytes) if is_unknown => {
                    let from = ids.len();
                    push_bytes(bytes, piece, ids);
                    ids[from..].reverse();
                }
                None if is_unknown && before_unknown => {}
                _ => ids.push(node.id),
            }
            before_unknown = is_unknown;
            if let (b' ', Some(id)) = (piece[0], ids.last_mut()) {
                *id |= WORD_START;
            }
        }
        ids[first..].reverse();
    }
}
