//! What there is to draw. Its text is as the data had it, and is escaped as it is written out.

use std::collections::BTreeSet;

use feedmill_image::{Image, Size};

/// A batch, ready to be written as a page or as text.
pub struct View {
    pub(super) title: String,
    /// Which run it is from.
    pub(super) facts: Vec<String>,
    pub(super) recipe: String,
    /// Each field of the batch, with its type.
    pub(super) fields: Vec<(String, String)>,
    /// The fields that belong to no row.
    pub(super) shared: Vec<Figure>,
    pub(super) rows: Vec<RowView>,
}

pub(super) struct RowView {
    pub title: String,
    pub origins: Vec<RowOrigin>,
    /// What its labels say, in words.
    pub badges: Vec<Badge>,
    pub figures: Vec<Figure>,
    pub history: History,
}

/// A record that a row came from.
pub(super) struct RowOrigin {
    /// What the row's tokens call it, if it needs a name.
    pub tag: Option<String>,
    pub place: String,
}

pub(super) struct Badge {
    pub text: String,
    /// The field and the value that say so.
    pub field: String,
    /// Whether the row is not as the data had it.
    pub altered: bool,
}

/// The steps that made a record, after those of the records that were joined into it.
#[derive(Default)]
pub(super) struct History {
    /// The place and the history of each record that was joined.
    pub joined: Vec<(String, History)>,
    /// How many more were joined.
    pub more: usize,
    pub steps: Vec<StepView>,
}

pub(super) struct StepView {
    pub text: String,
    /// The fields that it set and dropped.
    pub effect: String,
    pub figures: Vec<Figure>,
}

pub(super) enum Figure {
    Tokens {
        name: String,
        note: String,
        tokens: Vec<TokenView>,
    },
    Pictures(Vec<Picture>),
    /// Any other field. `prose` is the data's own text, and not numbers or a description.
    Value {
        name: String,
        note: String,
        text: String,
        prose: bool,
    },
}

/// A value of fewer bytes than this goes on the line of its name.
pub(super) const SHORT: usize = 24;

#[derive(Default)]
pub(super) struct TokenView {
    /// What the model gets, with the space before it.
    pub text: String,
    /// What the model is to predict in its place.
    pub hidden: Option<String>,
    pub mark: Mark,
    /// Which document or segment of the row it is in.
    pub part: usize,
    /// The name of that part, on its first token.
    pub heading: Option<String>,
    /// Whether `imline_mask_label` is 1.
    pub covered: bool,
    /// Its position, id and label.
    pub numbers: String,
    /// The image that it stands for.
    pub picture: Option<Box<Picture>>,
}

/// What a token or a box is to the model.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    #[default]
    Plain,
    Masked,
    Replaced,
    Kept,
    Sentinel,
    Target,
    NoLoss,
    Covered,
    Image,
    Unknown,
    Special,
    Padding,
}

impl Mark {
    pub fn meaning(self) -> &'static str {
        match self {
            Mark::Plain => "token",
            Mark::Masked => "masked",
            Mark::Replaced => "replaced at random",
            Mark::Kept => "kept, and predicted",
            Mark::Sentinel => "sentinel",
            Mark::Target => "target",
            Mark::NoLoss => "no loss",
            Mark::Covered => "labelled as covered",
            Mark::Image => "an image's tokens",
            Mark::Unknown => "unknown",
            Mark::Special => "special",
            Mark::Padding => "padding",
        }
    }
}

/// Left, top, right and bottom, as shares of a picture's sides.
pub(super) type Region = [f64; 4];

#[derive(Default)]
pub(super) struct Picture {
    pub name: String,
    pub note: String,
    /// RGB, perhaps reduced. A page that has no image is drawn from its words.
    pub pixels: Option<Image>,
    /// How large to draw it, in a browser's pixels.
    pub drawn: Size,
    /// Whether the model gets it, so that no pixel may change.
    pub exact: bool,
    /// The part that the crops kept.
    pub crop: Option<Region>,
    pub words: Vec<Word>,
    /// The tiles or patches that it is cut into.
    pub grid: Option<Size>,
}

/// A box on a page.
pub(super) struct Word {
    pub frame: Region,
    pub text: String,
    pub mark: Mark,
}

impl View {
    /// The marks that the rows have.
    pub(super) fn legend(&self) -> BTreeSet<Mark> {
        let mut marks = BTreeSet::new();
        for figure in self.rows.iter().flat_map(|row| &row.figures) {
            let Figure::Tokens { tokens, .. } = figure else { continue };
            marks.extend(tokens.iter().map(|token| token.mark));
            marks.extend(tokens.iter().any(|token| token.covered).then_some(Mark::Covered));
        }
        marks.remove(&Mark::Plain);
        marks
    }
}

impl TokenView {
    /// The space before it, if it starts a word, and the rest. A hidden token has its original's.
    pub fn spaced(&self) -> (&'static str, &str) {
        let lead =
            self.hidden.as_ref().filter(|_| self.mark != Mark::Padding).unwrap_or(&self.text);
        (if lead.starts_with(' ') && lead.len() > 1 { " " } else { "" }, bare(&self.text))
    }

    /// What it hides, without the space before.
    pub fn original(&self) -> Option<&str> {
        self.hidden.as_deref().map(bare)
    }
}

fn bare(text: &str) -> &str {
    text.strip_prefix(' ').filter(|rest| !rest.is_empty()).unwrap_or(text)
}
