//! The files that writers, tools and people leave beside data, and that are not data themselves.

use std::collections::HashSet;
use std::path::Path;

use feedmill_core::Error;
use feedmill_storage::Reach;
use glob::Pattern;

use super::keywords::{LONGEST_DOCUMENT, is_shard};
use super::kinds::{FileKind, is_metadata};
use super::split_names::{Splits, is_bare_split};
use super::{MatchedFile, passed_over};
use crate::format::Format;
use crate::write::OWN_FILES;

/// What Spark, Hadoop, Python and macOS leave. Unfinished work in `_temporary` may vanish mid-listing.
const NEVER_DATA: [&str; 6] =
    ["_SUCCESS", "_temporary", "_delta_log", "_spark_metadata", "__pycache__", "__MACOSX"];

/// What Hugging Face `datasets` passes over, Parquet's summaries, and what Windows leaves.
const SIDE_FILES: [&str; 10] = [
    "config.json",
    "dataset_dict.json",
    "dataset_info.json",
    "dataset_infos.json",
    "dummy_data.zip",
    "_common_metadata",
    "_metadata",
    "desktop.ini",
    "ehthumbs.db",
    "thumbs.db",
];

/// The names of what is written about data, without an extension.
const PAPERS: [&str; 11] = [
    "changelog",
    "checksums",
    "citation",
    "copying",
    "datasheet",
    "licence",
    "license",
    "md5sums",
    "notice",
    "readme",
    "sha256sums",
];

/// Files that hold this many times the bytes of the source code beside them are the data.
const DATA_TIMES_CODE: u64 = 10;

/// A card is illustrated by this many pictures at most.
const MOST_FIGURES: usize = 10;

/// Whether a listing need not enter, or even name, the file or folder called `name`.
pub(super) fn is_never_data(name: &str) -> bool {
    [".", "_started_", "_committed_"].iter().any(|start| name.starts_with(start))
        || NEVER_DATA.contains(&name)
}

/// What is known of the files that a pattern has matched.
pub(super) struct MatchContext<'a> {
    pub reach: &'a Reach,
    /// Whether a card or `split=` shows that they are a data set, and no tree of source code.
    pub is_data_set: bool,
    pub has_card: bool,
    /// Whether the card's own patterns have picked them.
    pub are_declared: bool,
    pub format: Option<Format>,
}

/// The `files` without the side files. Those that could be taken for data are put in `notes`.
pub(super) fn leave_out(
    mut files: Vec<MatchedFile>,
    context: &MatchContext,
    notes: &mut Vec<Error>,
) -> Vec<MatchedFile> {
    let mut side: Vec<_> = files.extract_if(.., |file| is_side_file(file)).collect();
    // A glob that matches nothing else asks for them.
    if files.is_empty() && matches!(context.reach, Reach::Glob(_)) {
        return side;
    }
    if !context.are_declared {
        leave_out_underscores(&mut files, context.reach, notes);
    }
    leave_out_statistics(&mut files);
    if context.has_card && context.format.is_none() && !context.are_declared {
        leave_out_figures(&mut files, notes);
    }
    let count = |is: fn(&MatchedFile) -> bool| files.iter().filter(|file| is(file)).count();
    let code = count(|file| file.kind == FileKind::Code);
    let known = count(|file| {
        matches!(file.kind, FileKind::Data(_))
            || [".npy", ".ds"].iter().any(|it| file.name.ends_with(it))
    });
    let unknown = count(|file| file.kind == FileKind::Unknown);
    let has_python = files.iter().any(|file| file.name.ends_with(".py"));
    let is_corpus = match context.format {
        _ if code == 0 => false,
        // One script under a card is an old data set's loader.
        _ if context.has_card && code == 1 && has_python => false,
        _ if context.is_data_set => known + unknown == 0,
        Some(Format::Text) => true,
        _ if are_scripts_beside_data(&files) => false,
        _ => code > known + unknown || (known == 0 && code == unknown),
    };
    if is_corpus {
        // Among documents of its kind, a README is one more.
        side.retain(|file| {
            file.kind == FileKind::Code && !(context.has_card && file.name == "README.md")
        });
        files.extend(side);
    } else if code > 0 {
        let has_text = files.iter().any(|file| file.kind == FileKind::Data(Format::Text));
        let is_prose = |file: &MatchedFile| has_text && file.name.ends_with(".md");
        let scripts: Vec<_> =
            files.extract_if(.., |file| file.kind == FileKind::Code && !is_prose(file)).collect();
        let could_be_data = scripts.iter().filter(|_| !context.has_card);
        let paths = could_be_data.map(|file| &*file.object.path);
        notes.extend(passed_over(paths, "a script or a note beside data is not read"));
    }
    files
}

/// Whether the other files are splits, or hold far more than the source code does.
fn are_scripts_beside_data(files: &[MatchedFile]) -> bool {
    let is_data = |file: &&MatchedFile| match file.kind {
        FileKind::Unknown => file.object.size >= LONGEST_DOCUMENT,
        kind => matches!(kind, FileKind::Data(_)),
    };
    let data = || files.iter().filter(is_data);
    let code = files.iter().filter(|file| file.kind == FileKind::Code);
    let stems = data().filter_map(|file| file.base_name().split('.').next());
    let splits = stems.filter(|stem| is_bare_split(stem)).map(Splits::in_name);
    splits.collect::<Splits>().is_train_and_held_out()
        || data().map(|file| file.object.size).sum::<u64>()
            > DATA_TIMES_CODE * code.map(|file| file.object.size).sum::<u64>()
}

/// Leaves out the few pictures that illustrate the card of a data set of tables or text.
fn leave_out_figures(files: &mut Vec<MatchedFile>, notes: &mut Vec<Error>) {
    if files.iter().filter(|file| file.is_image()).count() <= MOST_FIGURES
        && files.iter().any(is_shard)
        && !files.iter().any(|file| is_metadata(&file.object.path))
    {
        let figures: Vec<_> = files.extract_if(.., |file| file.is_image()).collect();
        let paths = figures.iter().map(|file| &*file.object.path);
        notes.extend(passed_over(paths, "a picture beside a card's data is not read"));
    }
}

fn is_side_file(file: &MatchedFile) -> bool {
    let name = file.base_name();
    let is_among =
        |name: &str, names: &[&str]| names.iter().any(|it| name.eq_ignore_ascii_case(it));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, "txt"));
    // `README_zh.md` and `LICENSE-MIT` are papers, while `notice.txt` and `NOTICE_2019.txt` may
    // be texts among many.
    let word = stem.split(['-', '.']).next().unwrap_or(stem);
    let is_paper = is_among(stem, &["readme", "license", "licence", "dataset_card"])
        || stem.starts_with("README_")
        || (is_among(word, &PAPERS) && !word.contains(char::is_lowercase));
    is_among(name, &SIDE_FILES) || (is_paper && is_among(extension, &["md", "rst", "txt"]))
}

/// Leaves out the names that start with an underscore, as Arrow, Spark and Hive do.
///
/// The rule does not apply to images or source code, where `_DSC0001.jpg` and `__init__.py` are
/// data, nor to files that those tools did not write, which `datasets` reads whatever their names.
fn leave_out_underscores(files: &mut Vec<MatchedFile>, reach: &Reach, notes: &mut Vec<Error>) {
    let parts = if let Reach::Glob(rest) = reach { rest.split('/').collect() } else { Vec::new() };
    let asked = parts.iter().filter(|part| part.starts_with(['_', '.']));
    let asked: Vec<_> = asked.filter_map(|part| Pattern::new(part).ok()).collect();
    let is_marked =
        |name: &str| name.starts_with(['_', '.']) && !asked.iter().any(|it| it.matches(name));
    // A glob such as `**/*.json` leads into folders that a listing would not enter.
    files.retain(|file| {
        !file.folder().split('/').any(|name| is_marked(name) && is_never_data(name))
    });
    let is_table_part = |file: &MatchedFile| {
        !file.base_name().starts_with('_')
            && (matches!(file.kind, FileKind::Data(Format::Parquet | Format::Arrow))
                || (file.kind != FileKind::Code && file.base_name().starts_with("part-")))
    };
    let is_table = files.iter().any(is_table_part);
    let are_images =
        !is_table && 3 * files.iter().filter(|file| file.is_image()).count() >= files.len();
    let is_hidden = |file: &mut MatchedFile| {
        // Spark reads a partition whose column starts with an underscore.
        let mut folders =
            file.folder().split('/').filter(|name| is_marked(name) && !name.contains('='));
        let name = file.base_name();
        match file.kind {
            FileKind::Code if !is_table => false,
            _ if are_images => folders.any(|name| name.starts_with("__")),
            _ => {
                folders.next().is_some()
                    || (is_table && is_marked(name) && !name.starts_with(OWN_FILES))
            }
        }
    };
    let hidden: Vec<_> = files.extract_if(.., is_hidden).collect();
    let could_be_data =
        hidden.iter().filter(|file| files.first().is_none_or(|it| it.kind == file.kind));
    let why = "a name that starts with an underscore marks it as no data";
    notes.extend(passed_over(could_be_data.map(|file| &*file.object.path), why));
}

/// Leaves out the `00000_stats.json` that img2dataset writes beside the shard `00000`.
fn leave_out_statistics(files: &mut Vec<MatchedFile>) {
    const ENDING: &str = "_stats.json";
    if !files.iter().any(|file| file.name.ends_with(ENDING)) {
        return;
    }
    let shards = files.iter().filter(|file| !file.name.ends_with(".json"));
    let shards: HashSet<_> = shards.map(|file| Path::new(&file.name).with_extension("")).collect();
    files.retain(|file| {
        !file.name.strip_suffix(ENDING).is_some_and(|it| shards.contains(Path::new(it)))
    });
}
