//! A data set's card: the YAML at the top of its `README.md`, whose configs say which files count.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result, text, wording};
use feedmill_storage::{Match, Reach, or_nothing};
use glob::{MatchOptions, Pattern};
use serde_json::Value as Json;

use super::splits::DeclaredSplits;
use super::{MatchedFile, or_here, starting_with};

/// Options of `datasets`' readers that change the rows, and that `read` has no match for.
const UNMATCHED_OPTIONS: [&str; 14] = [
    "columns",
    "comment",
    "decimal",
    "escapechar",
    "field",
    "filters",
    "header",
    "index_col",
    "nrows",
    "quotechar",
    "skipfooter",
    "skiprows",
    "thousands",
    "usecols",
];

/// The arguments of `read` that a card sets.
#[derive(Default, PartialEq)]
pub struct ReadOptions {
    /// What separates the cells of CSV.
    pub delimiter: Option<String>,
    /// The columns of CSV that has no header.
    pub columns: Option<Vec<String>>,
    /// Whether `"` is plain text in CSV.
    pub has_no_quotes: bool,
    /// The encoding of text.
    pub encoding: Option<String>,
    /// What a document of plain text is: `line`, `block` or `file`.
    pub document: Option<String>,
}

pub(super) struct Card {
    path: PathBuf,
    yaml: Json,
    /// Whether a glob has picked among the data set's files.
    is_of_glob: bool,
}

/// One config of a card.
pub(super) struct CardConfig<'a> {
    card: &'a Card,
    pub name: String,
    yaml: &'a Json,
}

impl Card {
    /// The card of a folder that was named, or in which a glob starts. A `.huggingface.yaml` overrides its keys.
    pub fn find(found: &Match) -> Result<Option<Card>> {
        if found.reach == Reach::File {
            return Ok(None);
        }
        let (readme, apart) = (found.root.join("README.md"), found.root.join(".huggingface.yaml"));
        let (mut card, is_of_glob) = (None, found.reach != Reach::Folder);
        let mut object = found.objects.iter().find(|object| object.path == readme).cloned();
        if object.is_none() && is_of_glob {
            object = or_nothing(found.objects[0].find(&readme))?;
        }
        if let Some(object) = object {
            let bytes = object.read_all()?;
            let content =
                text::of_file(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            card = front_matter(&content).map(|yaml| Card::parse(yaml, &readme)).transpose()?;
        }
        if found.pruned.contains(&apart)
            && let Some(object) = found.objects[0].find(&apart)?
        {
            let content =
                text::of_file(&object.read_all()?).map_err(|error| error.in_file(&apart))?;
            let own = Card::parse(&content, &apart)?;
            card = if own.yaml["configs"].is_null() { card.or(Some(own)) } else { Some(own) };
        }
        Ok(card.map(|card| Card { is_of_glob, ..card }))
    }

    fn parse(yaml: &str, path: &Path) -> Result<Card> {
        // Any Markdown may have front matter, and a fault in that need not stop a read.
        let parsed =
            if yaml.contains("configs") { serde_norway::from_str(yaml) } else { Ok(Json::Null) };
        let invalid = |error| Error::data(format!("the card's YAML is invalid: {error}"));
        let yaml = parsed.map_err(|error| invalid(error).in_file(path))?;
        Ok(Card { path: path.into(), yaml, is_of_glob: false })
    }

    fn fault(&self, cause: impl Into<String>) -> Error {
        Error::data(cause).in_file(&self.path)
    }

    pub fn configs(&self) -> Result<Vec<CardConfig<'_>>> {
        let listed = match &self.yaml["configs"] {
            Json::Null => return Ok(Vec::new()),
            Json::Array(listed) => listed,
            _ => return Err(self.fault("the card's `configs` is no list")),
        };
        // Cards from before 2023 list bare names, which say nothing of files.
        if listed.iter().all(Json::is_string) {
            return Ok(Vec::new());
        }
        let config = |yaml| {
            let name = scalar(Json::get(yaml, "config_name").unwrap_or(&Json::Null));
            let name =
                name.ok_or_else(|| self.fault("a config of the card has no `config_name`"))?;
            Ok(CardConfig { card: self, name, yaml })
        };
        listed.iter().map(config).collect()
    }
}

/// What stands between the lines of `---` that a Markdown file starts with.
fn front_matter(content: &str) -> Option<&str> {
    let content = content.trim_start_matches('\u{feff}');
    content.trim_start().split_once('\n').filter(|(first, _)| first.trim_end() == "---")?;
    // The first `---` is kept, so that the parser's line numbers are the file's.
    let start = content.find("---")? + 3;
    let mut ends = content[start..].match_indices("\n---").map(|(at, _)| start + at + 1);
    let end = ends.find(|&end| content[end..].lines().next().map(str::trim_end) == Some("---"))?;
    Some(&content[..end])
}

/// A name, which YAML takes for a number if it looks like one.
fn scalar(yaml: &Json) -> Option<String> {
    match yaml {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// One text, or a list of them.
fn texts(yaml: &Json) -> Option<Vec<String>> {
    yaml.as_array().map_or(std::slice::from_ref(yaml), Vec::as_slice).iter().map(scalar).collect()
}

/// The config that was `asked` for, or else the default one, if the `card` of `root` has any.
pub(super) fn choose<'a>(
    card: Option<&'a Card>,
    asked: Option<&str>,
    root: &Path,
) -> Result<Option<CardConfig<'a>>> {
    let place = or_here(root).display();
    let mut configs = card.map_or(Ok(Vec::new()), Card::configs)?;
    let Some(card) = card.filter(|_| !configs.is_empty()) else {
        let Some(asked) = asked.filter(|&asked| asked != "default") else { return Ok(None) };
        let cause = format!("there is no config `{asked}`: no card lists any for `{place}`");
        return Err(Error::recipe(cause)
            .hint("`config=` needs the path of the folder that holds the data set's README.md"));
    };
    let names = wording::list(configs.iter().map(|config| &*config.name), "and");
    let defaults: Vec<_> =
        configs.iter().filter(|config| config.is_default()).map(|it| it.name.clone()).collect();
    let described = match &card.yaml["dataset_info"] {
        Json::Array(infos) if infos.len() == 1 => scalar(&infos[0]["config_name"]),
        info => scalar(&info["config_name"]),
    };
    let name = match (asked, &defaults[..], &configs[..]) {
        (Some(asked), ..) => Some(asked.to_owned()),
        (None, [only], _) => Some(only.clone()),
        (None, [], [only]) => Some(only.name.clone()),
        (None, [], _) => described,
        (None, ..) => None,
    };
    if let Some(at) = configs.iter().rposition(|config| Some(&config.name) == name.as_ref()) {
        return Ok(Some(configs.swap_remove(at)));
    }
    let cause = match asked {
        Some(asked) => format!("`{place}` has no config `{asked}`; it has {names}"),
        None => format!("`{place}` has the configs {names}, and no one of them is the default"),
    };
    let near = asked.and_then(|asked| wording::nearest(asked, configs.iter().map(|it| &*it.name)));
    let example = near.unwrap_or(&configs[0].name);
    Err(Error::recipe(cause).with_help(format!("pick one, as with `config={example:?}`")))
}

impl CardConfig<'_> {
    pub fn is_default(&self) -> bool {
        // The cards are YAML 1.1, in which `yes` and `on` are true.
        let flag = &self.yaml["default"];
        let is_yes =
            |word: &str| ["yes", "on", "true"].iter().any(|yes| word.eq_ignore_ascii_case(yes));
        self.name == "default" || *flag == true || *flag == 1 || flag.as_str().is_some_and(is_yes)
    }

    fn fault(&self, cause: &str) -> Error {
        self.card.fault(format!("the config `{}` {cause}", self.name))
    }

    /// How the config's files are read.
    pub fn options(&self) -> Result<ReadOptions> {
        let yaml = self.yaml;
        let either = |a: &str, b: &str| if yaml[a].is_null() { &yaml[b] } else { &yaml[a] };
        let columns = either("column_names", "names");
        let is_usual = |name: &str| match name {
            "header" => yaml[name] == "infer" || (yaml[name] == 0 && columns.is_null()),
            "quotechar" => yaml[name] == "\"",
            _ => false,
        };
        let is_unmatched = |&name: &&str| !yaml[name].is_null() && !is_usual(name);
        if let Some(name) = UNMATCHED_OPTIONS.into_iter().find(is_unmatched) {
            let error = self.fault(&format!("sets `{name}`, which `read` cannot follow"));
            return Err(error.hint("load it with `datasets`, and read what `save_to_disk` writes"));
        }
        let document = match yaml["sample_by"].as_str() {
            Some("paragraph") => Some("block"),
            Some("document") => Some("file"),
            other => other,
        };
        Ok(ReadOptions {
            delimiter: scalar(either("delimiter", "sep")),
            columns: texts(columns),
            // That is Python's `csv.QUOTE_NONE`.
            has_no_quotes: yaml["quoting"] == 3,
            encoding: scalar(&yaml["encoding"]),
            document: document.map(String::from),
        })
    }

    /// The config's files among `files`, named from its `data_dir`, and their splits if it has any.
    pub fn files(
        &self,
        mut files: Vec<MatchedFile>,
    ) -> Result<(Vec<MatchedFile>, Option<DeclaredSplits>)> {
        if let Some(folder) = self.folder() {
            files.retain(|file| file.name.starts_with(&folder));
            for file in &mut files {
                file.name.drain(..folder.len());
            }
            if files.is_empty() {
                return Err(self.fault(&format!("is in `{folder}`, which holds no files")));
            }
        }
        if self.yaml["data_files"].is_null() {
            return Ok((files, None));
        }
        let splits = self.splits().ok_or_else(|| {
            self.fault("has `data_files` that are neither paths nor a list of `split` and `path`")
        })?;
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let mut members: HashMap<PathBuf, Vec<usize>> = HashMap::new();
        for (split, (_, patterns)) in splits.iter().enumerate() {
            for pattern in patterns {
                for file in self.matches(&tidy(pattern), &files)? {
                    members.entry(file.object.path.clone()).or_default().push(split);
                }
            }
        }
        files.retain(|file| members.contains_key(&file.object.path));
        if files.is_empty() {
            return Err(self.fault("has `data_files` that match no file"));
        }
        let names = splits.into_iter().map(|(name, _)| name).collect();
        Ok((files, Some(DeclaredSplits { names, members })))
    }

    /// How many of `files`, which are sorted by name, are the config's.
    pub fn count_among(&self, files: &[MatchedFile]) -> usize {
        let folder = self.folder().unwrap_or_default();
        let Some(splits) = self.splits() else { return starting_with(files, &folder).len() };
        let patterns = splits.iter().flat_map(|(_, patterns)| patterns);
        let found = patterns.flat_map(|it| self.matches(&(folder.clone() + &tidy(it)), files));
        found.flatten().map(|file| &file.name).collect::<HashSet<_>>().len()
    }

    /// Its `data_dir`, with a last slash.
    fn folder(&self) -> Option<String> {
        Some(tidy(&scalar(&self.yaml["data_dir"])?) + "/").filter(|folder| folder != "/")
    }

    /// The name and the patterns of each split.
    fn splits(&self) -> Option<Vec<(String, Vec<String>)>> {
        let listed = &self.yaml["data_files"];
        if let Some(patterns) = texts(listed) {
            return Some(vec![("train".into(), patterns)]);
        }
        let split = |yaml: &Json| Some((scalar(&yaml["split"])?, texts(&yaml["path"])?));
        listed.as_array()?.iter().map(split).collect()
    }

    /// The `files` that `pattern` matches. They must be sorted by name.
    fn matches<'a>(&self, pattern: &str, files: &'a [MatchedFile]) -> Result<Vec<&'a MatchedFile>> {
        let plain = pattern.split(['*', '?', '[']).next().unwrap_or_default();
        let candidates = files[starting_with(files, plain)].iter();
        if plain == pattern {
            let found = candidates.take(1).find(|file| file.name == pattern);
            if found.is_none() && !self.card.is_of_glob {
                return Err(
                    self.fault(&format!("names `{pattern}`, which is no file of the data set"))
                );
            }
            return Ok(Vec::from_iter(found));
        }
        let glob = Pattern::new(pattern).map_err(|error| {
            self.fault(&format!("has the invalid glob `{pattern}`: {}", error.msg))
        })?;
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        // Only the folders that the pattern spells out may start with an underscore.
        let spelt = plain.rfind('/').map_or(0, |at| at + 1);
        let is_hidden = |file: &MatchedFile| {
            let is_marked = |name: &str| {
                name.starts_with('_') && !name.contains('=') && !pattern.contains(name)
            };
            !super::is_image(&file.object.path) && file.folder()[spelt..].split('/').any(is_marked)
        };
        let is_match = |file: &&MatchedFile| glob.matches_with(&file.name, options);
        Ok(candidates.filter(is_match).filter(|file| !is_hidden(file)).collect())
    }
}

/// A card's path without `./` and doubled or last slashes.
fn tidy(path: &str) -> String {
    path.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
}
