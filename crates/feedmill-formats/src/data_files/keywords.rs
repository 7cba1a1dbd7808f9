//! What the keywords in the names of a set of files show, taken together.

use std::collections::{BTreeSet, HashSet};

use super::MatchedFile;
use super::kinds::FileKind;
use super::split_names::{KEYWORDS, Splits, is_bare_split};
use crate::format::Format;
use crate::write::MANIFEST;

/// A file of text with this many bytes is taken for a shard.
pub(super) const LONGEST_DOCUMENT: u64 = 1 << 20;

/// The folder and the name of each file, as far as they can show a split.
pub(super) struct KeywordNames<'a>(Vec<(&'a str, &'a str)>);

impl<'a> KeywordNames<'a> {
    pub fn new(files: &'a [MatchedFile], lists: &[MatchedFile], classes: &[String]) -> Self {
        // The shards of a written data set are named for their fields.
        let manifests = lists.iter().filter(|list| list.base_name() == MANIFEST);
        let written: HashSet<_> = manifests.map(MatchedFile::folder).collect();
        let classes: HashSet<_> = classes.iter().map(String::as_str).collect();
        let name = |file: &'a MatchedFile| {
            let folder = file.folder();
            let folders = folder.split_inclusive('/');
            let is_class = |name: &&str| classes.contains(name.trim_end_matches('/'));
            // The last such folder is the class, since `train/train/` is the class of a split.
            match folders.clone().rev().find(is_class) {
                Some(class) => (&folder[..folder.rfind(class).unwrap_or(0)], ""),
                None if written.contains(folder) => (folder, ""),
                None => (folder, file.base_name()),
            }
        };
        KeywordNames(files.iter().map(name).collect())
    }

    /// The names below the folders that all share, down to one that says nothing but a split.
    pub fn below_shared(&self) -> KeywordNames<'a> {
        let first = self.0.first().map_or("", |name| name.0);
        let mut shared = 0;
        for folder in first.split_inclusive('/') {
            let start = &first[..shared + folder.len()];
            let is_shared = self.0.iter().all(|(other, _)| other.starts_with(start));
            if is_bare_split(folder.trim_end_matches('/')) || !is_shared {
                break;
            }
            shared = start.len();
        }
        KeywordNames(self.0.iter().map(|(folder, name)| (&folder[shared..], *name)).collect())
    }

    /// What the keywords show: those in folders if there are any, or else those in files' names.
    pub fn keywords(&self) -> KeywordSplits {
        let exact = KeywordSplits::new(self.0.iter().copied());
        let has_capital = |name: &str| name.contains(['T', 'V', 'D', 'E']);
        let may_differ = |(folder, name): &(&str, &str)| has_capital(folder) || has_capital(name);
        if exact.named() == self.0.len() || !self.0.iter().any(may_differ) {
            return exact;
        }
        // `datasets` takes `Train/` and `Test/` for one split, which trains on the test set.
        let lower: Vec<_> =
            self.0.iter().map(|(a, b)| (a.to_lowercase(), b.to_lowercase())).collect();
        let loose = KeywordSplits::new(lower.iter().map(|(folder, name)| (&**folder, &**name)));
        let shows_more = loose.all.count() > exact.all.count().max(1);
        if shows_more && loose.are_most_named() { loose } else { exact }
    }

    /// Each file's folder or stem that differs from another only in a keyword inside a word, as
    /// `trainset` does from `testset`. `None` unless most files have one.
    pub fn lookalike_splits(&self) -> Option<Vec<Option<&'a str>>> {
        let parts =
            |&(folder, name): &(&'a str, &'a str)| folder.split('/').chain(name.split('.').take(1));
        let may_train = |part: &&str| part.contains("rain") || part.contains("RAIN");
        let trains: BTreeSet<_> = self.0.iter().flat_map(parts).filter(may_train).collect();
        trains.first()?;
        let all: HashSet<_> = self.0.iter().flat_map(parts).map(str::to_lowercase).collect();
        let mut splits = HashSet::new();
        for train in trains.into_iter().map(str::to_lowercase) {
            let held_out = KEYWORDS[1..].iter().flat_map(|(_, words)| *words);
            let twins =
                held_out.map(|word| train.replace("training", "train").replace("train", word));
            for twin in twins.filter(|twin| *twin != train && all.contains(twin)) {
                splits.extend([train.clone(), twin]);
            }
        }
        let of_file = |name| parts(name).find(|part| splits.contains(&part.to_lowercase()));
        let of_file: Vec<_> = self.0.iter().map(of_file).collect();
        (2 * of_file.iter().flatten().count() > of_file.len()).then_some(of_file)
    }
}

/// The splits that keywords give to files.
pub(super) struct KeywordSplits {
    pub of_file: Vec<Splits>,
    pub all: Splits,
    pub are_in_folders: bool,
    /// The splits that make up the whole of some name, as in `val2017`.
    bare: Splits,
    /// The splits in the names of files that are outside the splits' folders.
    outside: Splits,
}

impl KeywordSplits {
    fn new<'a>(names: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> KeywordSplits {
        // Files come a folder at a time.
        let mut last = ("", None);
        let mut in_folder = |folder: &'a str| {
            if last.0 != folder {
                last = (folder, Splits::in_folders(folder));
            }
            last.1
        };
        let mut shown: Vec<_> = names.clone().map(|(folder, _)| in_folder(folder)).collect();
        let are_in_folders = shown.iter().any(Option::is_some);
        let apart =
            names.clone().zip(&shown).filter(|(_, shown)| are_in_folders && shown.is_none());
        let outside = apart.map(|((_, name), _)| Splits::in_name(name)).collect();
        if !are_in_folders {
            let stem = |name: &'a str| name.split('.').next().unwrap_or(name);
            shown = names.map(|(_, name)| Some((Splits::in_name(name), stem(name)))).collect();
        }
        let of_file: Vec<_> = shown.iter().map(|shown| shown.unwrap_or_default().0).collect();
        let bare = shown.iter().flatten().filter(|(_, name)| is_bare_split(name));
        let bare = bare.map(|(splits, _)| *splits).collect();
        let all = of_file.iter().copied().collect();
        KeywordSplits { of_file, all, are_in_folders, bare, outside }
    }

    pub fn named(&self) -> usize {
        self.of_file.iter().filter(|splits| splits.count() > 0).count()
    }

    fn are_most_named(&self) -> bool {
        2 * self.named() > self.of_file.len()
    }

    /// Whether the keywords are there by chance, as in `bullet_train.jpg` or `test_parser.py`. That
    /// is likely where each file is one document with a name of its own, and not a shard.
    pub fn are_chance(&self, files: &[MatchedFile]) -> bool {
        let are_most = |is: fn(&MatchedFile) -> bool| {
            2 * files.iter().filter(|file| is(file)).count() > files.len()
        };
        let is_layout = self.all.count() > 1 && self.are_most_named();
        if are_most(|file| file.kind == FileKind::Code) {
            let are_bare = self.are_in_folders && self.bare.is_train_and_held_out();
            !(is_layout && (are_bare || self.named() == files.len()))
        } else if are_most(is_shard) {
            // To read `wiki-train.jsonl` with its neighbours leaks nothing.
            !self.all.with(self.outside).is_held_out() && self.bare.count() == 0
        } else if files.iter().any(MatchedFile::is_image) {
            !(is_layout || (self.bare.is_held_out() && self.are_in_folders))
        } else {
            let are_over = |share: usize| share * self.named() >= files.len();
            let is_bare =
                self.bare.is_held_out() || (self.bare.count() > 0 && self.outside.is_held_out());
            !(is_bare
                || (self.all.count() > 1 && are_over(10))
                || (self.all.is_held_out() && are_over(3)))
        }
    }
}

/// Whether files of its kind hold many records each.
pub(super) fn is_shard(file: &MatchedFile) -> bool {
    match file.kind {
        FileKind::Data(Format::Text) => file.object.size >= LONGEST_DOCUMENT,
        FileKind::Data(format) => format != Format::Images && !file.name.ends_with(".json"),
        _ => file.name.ends_with(".npy"),
    }
}
