//! A double-array trie over UTF-8 strings, built for quick loading.
//!
//! The child of a node by byte `b` is the cell at the node's base plus `b`, if that cell's label is
//! `b`. No two nodes share a base, so a label is enough to tell whose child a cell is.

/// UTF-8 never holds this byte, so a cell with it for a label is nobody's child.
const NO_LABEL: u32 = 0xFF;
const NO_VALUE: u32 = u32::MAX;
/// How far behind the last cell the builder looks for gaps.
const REACH: usize = 384;

/// A place in a [`Trie`].
#[derive(Clone, Copy)]
pub struct TrieNode {
    /// The base, above a byte of label. Leaves have base 0, which only vacant cells follow.
    link: u32,
    value: u32,
}

const VACANT: TrieNode = TrieNode { link: NO_LABEL, value: NO_VALUE };

impl TrieNode {
    /// The value of the key that ends here.
    #[inline]
    pub fn value(self) -> Option<u32> {
        (self.value != NO_VALUE).then_some(self.value)
    }
}

pub struct Trie {
    cells: Vec<TrieNode>,
}

impl Trie {
    /// Empty keys are left out. Of equal keys, the highest value is kept.
    pub fn new<'a>(entries: impl IntoIterator<Item = (&'a str, u32)>) -> Result<Self, String> {
        // The first bytes, as a number, settle most comparisons without following a pointer.
        let head = |key: &str| {
            (0..8).fold(0, |n, i| n << 8 | key.as_bytes().get(i).map_or(0, |&b| u64::from(b)))
        };
        let entries = entries.into_iter().filter(|(key, _)| !key.is_empty());
        let mut keys: Vec<_> =
            entries.map(|(key, value)| (head(key), key.as_bytes(), value)).collect();
        keys.sort_unstable();

        let mut space = Occupancy { taken: vec![u64::MAX; 4], bases: Vec::new(), end: 256 };
        let mut cells = vec![VACANT; 256];
        let mut pending = vec![(0, 0, &keys[..])];
        let mut labels = Vec::new();
        while let Some((cell, depth, mut keys)) = pending.pop() {
            while let Some(((_, _, value), rest)) =
                keys.split_first().filter(|(k, _)| k.1.len() == depth)
            {
                cells[cell].value = *value;
                keys = rest;
            }
            let first_child = pending.len();
            labels.clear();
            for group in keys.chunk_by(|a, b| a.1[depth] == b.1[depth]) {
                let label = usize::from(group[0].1[depth]);
                labels.push(label);
                pending.push((label, depth + 1, group));
            }
            if labels.is_empty() {
                continue;
            }
            let base = space.claim(&labels);
            if base >= 1 << 24 {
                return Err("the vocabulary is too large".into());
            }
            cells.resize(cells.len().max(base + 256), VACANT);
            cells[cell].link |= (base as u32) << 8;
            for (child, ..) in &mut pending[first_child..] {
                cells[base + *child].link = *child as u32;
                *child += base;
            }
        }
        Ok(Trie { cells })
    }

    #[inline]
    pub fn root(&self) -> TrieNode {
        self.cells[0]
    }

    /// The node that follows `node` by one byte of UTF-8.
    #[inline]
    pub fn child(&self, node: TrieNode, byte: u8) -> Option<TrieNode> {
        let cell = self.cells[(node.link >> 8) as usize + usize::from(byte)];
        (cell.link as u8 == byte).then_some(cell)
    }

    /// The node that `key` leads to from the root.
    pub fn descend(&self, key: &str) -> Option<TrieNode> {
        key.bytes().try_fold(self.root(), |node, byte| self.child(node, byte))
    }

    /// The length and value of the longest start of `text` that completes a key from `node`.
    #[inline]
    pub fn longest(&self, mut node: TrieNode, text: &[u8]) -> Option<(usize, u32)> {
        let mut best = (0, NO_VALUE);
        for (len, &byte) in (1..).zip(text) {
            let Some(child) = self.child(node, byte) else { break };
            node = child;
            best = std::hint::select_unpredictable(node.value != NO_VALUE, (len, node.value), best);
        }
        (best.0 > 0).then_some(best)
    }
}

/// Bit sets of the cells and the bases in use while a trie is built.
struct Occupancy {
    taken: Vec<u64>,
    bases: Vec<u64>,
    end: usize,
}

impl Occupancy {
    /// Finds and takes an unused base with a free cell for each label, trying 64 bases at a time.
    fn claim(&mut self, labels: &[usize]) -> usize {
        self.taken.resize(self.end / 64 + 8, 0);
        self.bases.resize(self.end / 64 + 8, 0);
        let mut word = self.end.saturating_sub(REACH).max(64) / 64;
        let base = loop {
            let mut blocked = self.bases[word];
            for label in labels {
                let at = word + label / 64;
                let pair = u128::from(self.taken[at + 1]) << 64 | u128::from(self.taken[at]);
                blocked |= (pair >> (label % 64)) as u64;
            }
            if blocked != u64::MAX {
                break word * 64 + blocked.trailing_ones() as usize;
            }
            word += 1;
        };
        self.bases[base / 64] |= 1 << (base % 64);
        for cell in labels.iter().map(|label| base + label) {
            self.taken[cell / 64] |= 1 << (cell % 64);
            self.end = self.end.max(cell + 1);
        }
        base
    }
}
