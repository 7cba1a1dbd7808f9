//! The splits that the name of a file or a folder shows, by the keywords of Hugging Face `datasets`.

/// Each split's name, and the words that stand for it.
pub(super) const KEYWORDS: [(&str, &[&str]); 3] = [
    ("train", &["train", "training"]),
    ("validation", &["validation", "valid", "dev", "val"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
];

/// Some of the three splits of [`KEYWORDS`], with a bit for each.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Splits(u8);

impl Splits {
    /// The splits that the words of `name` stand for.
    pub fn in_name(name: &str) -> Splits {
        words(name).map(Splits::of_word).collect()
    }

    /// The split that `word` stands for, if any.
    pub fn of_word(word: &str) -> Splits {
        Splits(KEYWORDS.iter().position(|(_, words)| words.contains(&word)).map_or(0, |at| 1 << at))
    }

    /// The splits of the topmost folder of `path` that names any, and that folder's name. One that
    /// names several, as `train_test_split` does, leaves the choice to a folder below it.
    pub fn in_folders(path: &str) -> Option<(Splits, &str)> {
        let named = path.split('/').map(|name| (Splits::in_name(name), name));
        let mut named = named.filter(|(splits, _)| splits.count() > 0);
        named.clone().find(|(splits, _)| splits.count() == 1).or_else(|| named.next())
    }

    pub fn with(self, other: Splits) -> Splits {
        Splits(self.0 | other.0)
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// The indexes of these splits in [`KEYWORDS`].
    pub fn places(self) -> impl Iterator<Item = usize> {
        (0..KEYWORDS.len()).filter(move |at| self.0 & (1 << at) != 0)
    }

    /// Whether validation or test is among these splits.
    pub fn is_held_out(self) -> bool {
        self.0 > 1
    }

    pub fn is_train_and_held_out(self) -> bool {
        self.0 & 1 == 1 && self.is_held_out()
    }
}

/// The union of the splits.
impl FromIterator<Splits> for Splits {
    fn from_iter<I: IntoIterator<Item = Splits>>(all: I) -> Splits {
        all.into_iter().fold(Splits::default(), Splits::with)
    }
}

fn is_break(letter: char) -> bool {
    matches!(letter, '-' | '.' | '_' | ' ' | '0'..='9')
}

/// The words of a name. Of a partition's folder `split=train`, they are those of the value.
pub(super) fn words(name: &str) -> impl Iterator<Item = &str> + Clone {
    name.strip_prefix("split=").unwrap_or(name).split(is_break).filter(|word| !word.is_empty())
}

/// Whether `name` says nothing but a split, as `val2017` and `test-00000-of-00001` do.
pub(super) fn is_bare_split(name: &str) -> bool {
    let mut words = words(name).filter(|&word| word != "of");
    words.next().is_some_and(|word| Splits::of_word(word).count() == 1) && words.next().is_none()
}

/// Whether `phrase` stands in `name` between breaks, as `test_matched` in `mnli-test_matched.csv`.
pub(super) fn has_phrase(name: &str, phrase: &str) -> bool {
    // A digit is no break beside another, or `fold1` would be found in `fold10`.
    let is_apart = |outer: Option<char>, inner: Option<char>| {
        let is_digit = |letter: Option<char>| letter.is_some_and(|it| it.is_ascii_digit());
        outer.is_none_or(|it| is_break(it) || it == '=') && !(is_digit(outer) && is_digit(inner))
    };
    name.match_indices(phrase).any(|(at, _)| {
        is_apart(name[..at].chars().next_back(), phrase.chars().next())
            && is_apart(name[at + phrase.len()..].chars().next(), phrase.chars().next_back())
    })
}

/// The split of a file called `data/{split}-00000-of-00001.parquet`, as `push_to_hub` names them.
pub(super) fn of_shard(path: &str) -> Option<&str> {
    let name = path.strip_prefix("data/").filter(|name| !name.contains('/'))?;
    let (start, end) = name.split_once("-of-")?;
    let (split, number) = start.rsplit_once('-')?;
    let is_number = |text: &str| text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || it == '_');
    let is_numbered = is_number(number) && is_number(end.get(..5)?) && end.contains('.');
    (is_numbered && split.split('.').all(is_word)).then_some(split)
}
