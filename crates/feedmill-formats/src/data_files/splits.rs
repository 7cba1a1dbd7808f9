//! Which split each file is of, and which files `split=` picks.
//!
//! The first of these that applies to any file decides for all, as in Hugging Face `datasets`: the
//! card, the names of `push_to_hub`'s shards, keywords in folders' names, keywords in files' names.
//! Files that show no split at all are `train`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result, wording};

use super::keywords::{KeywordNames, is_shard};
use super::kinds::{FileKind, is_metadata};
use super::split_names::{KEYWORDS, Splits, has_phrase, is_bare_split, of_shard};
use super::{DataFiles, FileChoice, MatchedFile, below, or_here, passed_over};
use crate::write::OWN_FILES;

/// The `split` that reads all files together.
pub(super) const ALL: &str = "all";

/// The splits that a card gives.
pub(super) struct DeclaredSplits {
    pub names: Vec<String>,
    /// For each file, the places in `names` of its splits.
    pub members: HashMap<PathBuf, Vec<usize>>,
}

/// Where the files of one pattern are.
pub(super) struct PatternPlace<'a> {
    /// The folder that the pattern spells out.
    pub root: &'a Path,
    /// The deepest folder that all patterns spell out.
    pub top: &'a Path,
    pub declared: Option<DeclaredSplits>,
}

/// Refuses a split in TFDS's syntax, for files that are no TFDS data set.
pub(super) fn check_name(split: Option<&str>) -> Result<()> {
    match split {
        Some("") => Err(Error::recipe("`split` is empty")),
        Some(split) if split.contains(['[', '+']) => {
            let error = Error::recipe("only the splits of a TFDS data set can be sliced or added");
            Err(error.hint("`take`, `skip` and `holdout` select records, and `mix` joins splits"))
        }
        _ => Ok(()),
    }
}

impl DataFiles {
    /// Adds the `files` of the chosen split to the data, and the rest to the other splits. If none
    /// is of that split, returns the error for that.
    ///
    /// # Errors
    /// No split is chosen, and the files are of several.
    pub(super) fn add_split(
        &mut self,
        mut files: Vec<MatchedFile>,
        place: &PatternPlace,
        choice: FileChoice,
    ) -> Result<Option<Error>> {
        let objects = |files: Vec<MatchedFile>| files.into_iter().map(|file| file.object);
        if choice.split == Some(ALL) {
            self.objects.extend(objects(files));
            return Ok(None);
        }
        // A list of images and a manifest go with the files in their folder, whatever their names.
        let has_images = files.iter().any(MatchedFile::is_image);
        let is_list = |file: &MatchedFile| {
            let describes_images = has_images && is_metadata(&file.object.path);
            describes_images || file.base_name().starts_with(OWN_FILES)
        };
        let mut lists: Vec<_> =
            files.extract_if(.., |file| place.declared.is_none() && is_list(file)).collect();
        let names = KeywordNames::new(&files, &lists, choice.classes);
        let Some(asked) = choice.split else {
            refuse_several(&files, &names, place)?;
            self.objects.extend(objects(files).chain(objects(lists)));
            return Ok(None);
        };
        let found = FoundSplits::new(&files, &names, place, Some(asked));
        let picks = found.pick(&files, asked);
        if !picks.contains(&true) {
            let absence = found.absence(&files, asked, place.root);
            self.other_splits.extend(objects(files));
            return Ok(Some(absence));
        }
        let picked =
            || files.iter().zip(&picks).filter(|(_, is_picked)| **is_picked).map(|it| it.0);
        let kind = picked().next().map(|file| file.kind);
        let is_left = |&(at, file): &(usize, &MatchedFile)| {
            !picks[at] && found.members[at].is_empty() && Some(file.kind) == kind
        };
        let left = files.iter().enumerate().filter(is_left).map(|(_, file)| &*file.object.path);
        let why = format!("this file is of no split, so `{asked}` lacks it");
        self.passed_over.extend(passed_over(left, &why));
        if !lists.is_empty() {
            let folders: HashSet<_> = picked().map(|file| Path::new(file.folder())).collect();
            let above: HashSet<_> = folders.into_iter().flat_map(Path::ancestors).collect();
            lists.retain(|list| above.contains(Path::new(list.folder())));
        }
        self.objects.extend(objects(lists));
        for (file, is_picked) in files.into_iter().zip(picks) {
            let list = if is_picked { &mut self.objects } else { &mut self.other_splits };
            list.push(file.object);
        }
        Ok(None)
    }
}

/// The splits of some files.
struct FoundSplits {
    names: Vec<String>,
    /// For each file, the places in `names` of its splits.
    members: Vec<Vec<usize>>,
    evidence: SplitEvidence,
}

#[derive(PartialEq)]
enum SplitEvidence {
    /// A card, the names of shards, or names such as `trainset`. Only the exact name picks such a split.
    Names,
    Keywords,
    /// Nothing shows a split.
    Nothing,
}

impl FoundSplits {
    fn new(
        files: &[MatchedFile],
        names: &KeywordNames,
        place: &PatternPlace,
        asked: Option<&str>,
    ) -> FoundSplits {
        if let Some(DeclaredSplits { names, members }) = &place.declared {
            let members = files.iter().map(|file| members[&file.object.path].clone()).collect();
            return FoundSplits { names: names.clone(), members, evidence: SplitEvidence::Names };
        }
        let of_shards = files.iter().map(|file| of_shard(&file.name)).collect();
        if let Some(found) = FoundSplits::of_names(of_shards) {
            return found;
        }
        let wanted = asked.map(Splits::of_word).unwrap_or_default();
        let has_wanted = |splits: Splits| wanted.count() > 0 && splits.with(wanted) == splits;
        let mut keywords =
            if asked.is_some() { names.keywords() } else { names.below_shared().keywords() };
        // A folder around all files, such as `eval_suite`, may hold splits of its own.
        if asked.is_some() && keywords.are_in_folders {
            let deeper = names.below_shared().keywords();
            let has_several = deeper.all.count() > 1 && !deeper.are_chance(files);
            if has_several || (has_wanted(deeper.all) && !has_wanted(keywords.all)) {
                keywords = deeper;
            }
        }
        if keywords.all.count() == 0
            && let Some(found) = names.lookalike_splits().and_then(FoundSplits::of_names)
        {
            return found;
        }
        // A root such as `~/dev` is named by chance if its files have clear splits of their own.
        let are_clear = keywords.named() == files.len() || files.iter().any(is_shard);
        let is_overruled = |own: Splits| {
            are_clear
                && (keywords.all.count() > 1 || (has_wanted(keywords.all) && !has_wanted(own)))
        };
        let of_root = place.root_splits(files).filter(|&own| !is_overruled(own));
        let is_chance = || asked.is_none() && keywords.are_chance(files);
        if of_root.is_none() && (keywords.all.count() == 0 || is_chance()) {
            let (names, members) = (vec!["train".into()], vec![vec![0]; files.len()]);
            return FoundSplits { names, members, evidence: SplitEvidence::Nothing };
        }
        let of_file = of_root.map_or(keywords.of_file, |splits| vec![splits; files.len()]);
        let names = KEYWORDS.iter().map(|(name, _)| (*name).into()).collect();
        let members = of_file.into_iter().map(|splits| splits.places().collect()).collect();
        FoundSplits { names, members, evidence: SplitEvidence::Keywords }
    }

    /// The splits that `of_file` names for each file, unless it names none.
    fn of_names(of_file: Vec<Option<&str>>) -> Option<FoundSplits> {
        let mut names: Vec<_> = of_file.iter().flatten().copied().collect();
        names.sort_unstable();
        names.dedup();
        let place = |name: &Option<&str>| names.binary_search(name.as_ref()?).ok();
        (!names.is_empty()).then(|| FoundSplits {
            members: of_file.iter().map(|name| place(name).into_iter().collect()).collect(),
            names: names.iter().map(|&name| name.into()).collect(),
            evidence: SplitEvidence::Names,
        })
    }

    /// The names of the splits that have files.
    fn present(&self) -> Vec<&str> {
        let places: HashSet<_> = self.members.iter().flatten().collect();
        let present = self.names.iter().enumerate().filter(|(at, _)| places.contains(at));
        present.map(|(_, name)| name.as_str()).collect()
    }

    /// Whether each file is of the split called `asked`.
    fn pick(&self, files: &[MatchedFile], asked: &str) -> Vec<bool> {
        let of = |name: &str| -> Vec<bool> {
            let place = self.names.iter().position(|other| other == name);
            self.members.iter().map(|own| place.is_some_and(|it| own.contains(&it))).collect()
        };
        let is_keyword = KEYWORDS.iter().any(|(name, _)| *name == asked);
        if self.evidence == SplitEvidence::Names || is_keyword {
            return of(asked);
        }
        // Any other name picks the files that spell it, so `eval` is apart from `test` beside it.
        let synonym = Splits::of_word(asked).places().next().map(|at| of(KEYWORDS[at].0));
        let tests: [&dyn Fn(&MatchedFile) -> bool; 3] = [
            &|file| file.folder().split('/').any(|folder| folder == asked),
            &|file| file.folder().split('/').any(|folder| has_phrase(folder, asked)),
            &|file| has_phrase(file.base_name(), asked),
        ];
        let is_candidate =
            |at: usize| synonym.as_ref().is_none_or(|all| all[at] || self.members[at].is_empty());
        let spelt = |test: &dyn Fn(&MatchedFile) -> bool| -> Vec<bool> {
            files.iter().enumerate().map(|(at, file)| is_candidate(at) && test(file)).collect()
        };
        let found = tests.into_iter().map(spelt).find(|picks| picks.contains(&true));
        found.or(synonym).unwrap_or_default()
    }

    fn absence(&self, files: &[MatchedFile], asked: &str, root: &Path) -> Error {
        let (root, present) = (or_here(root).display(), self.present());
        if self.evidence == SplitEvidence::Nothing {
            let cause = format!("no folder or file in `{root}` is named for the split `{asked}`");
            return Error::recipe(cause).hint("the files are one split, which `holdout` can part");
        }
        let names = wording::list(present.iter().copied(), "and");
        let error = Error::recipe(format!("`{root}` has no split `{asked}`; it has {names}"));
        let wanted = Splits::of_word(asked);
        let is_wanted = |name: &str| wanted.count() > 0 && Splits::in_name(name) == wanted;
        let outside = files.iter().zip(&self.members).filter(|(_, own)| own.is_empty());
        if let Some(near) = present.iter().find(|name| is_wanted(name)) {
            return error.with_help(format!("did you mean `split={near:?}`?"));
        }
        let paths = outside.map(|(file, _)| &file.object.path);
        let named =
            paths.filter(|it| is_wanted(&it.file_name().unwrap_or_default().to_string_lossy()));
        error.with_help(named.min().map(|path| path.display()).map(|path| {
            format!("files such as `{path}` are outside the splits; to read those, name them")
        }))
    }
}

impl PatternPlace<'_> {
    /// The split that the root's own name gives to all its `files`. Among several patterns, the
    /// folders that tell them apart count as any below a root do.
    fn root_splits(&self, files: &[MatchedFile]) -> Option<Splits> {
        let apart = below(self.top, self.root).to_string_lossy();
        let root = files.first()?.object.absolute(self.root);
        let name =
            root.file_name().and_then(|name| name.to_str()).filter(|name| is_bare_split(name));
        Splits::in_folders(&apart).map(|(splits, _)| splits).or(name.map(Splits::in_name))
    }
}

/// Refuses `files` that are not all of the same split.
fn refuse_several(files: &[MatchedFile], names: &KeywordNames, place: &PatternPlace) -> Result<()> {
    let found = FoundSplits::new(files, names, place, None);
    // What no reader opens is a bad record or an error of its own.
    let counts = |at: &usize| files[*at].kind != FileKind::Unreadable || is_shard(&files[*at]);
    let members = || (0..files.len()).filter(counts).map(|at| (&files[at], &found.members[at]));
    let first = members().next().map(|(_, own)| own);
    if members().all(|(_, own)| Some(own) == first) {
        return Ok(());
    }
    let present = found.present();
    let root = or_here(place.root).display();
    let names = wording::list(present.iter().copied(), "and");
    let noun = if present.len() == 1 { "split" } else { "splits" };
    let mut cause = format!("`{root}` holds the {noun} {names}");
    if let Some(path) = members().filter(|(_, own)| own.is_empty()).map(|it| &it.0.name).min() {
        cause += &format!(", and files outside any split, such as `{path}`");
    }
    let trains = |name: &&&str| name.to_lowercase().contains("train");
    let train = present.iter().find(|&&name| name == "train").or(present.iter().find(trains));
    let pick = match train {
        Some(name) => format!("pick one, as with `split={name:?}`"),
        None => {
            "to train, name the files for that with a glob or a list; `split=` picks a split".into()
        }
    };
    let help = format!("{pick}; `split=\"all\"` reads all files together");
    Err(Error::recipe(cause).with_help(help))
}
