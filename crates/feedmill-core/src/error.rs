//! The one error type: the place, the cause and the way out.
//!
//! A kernel or an op states only the cause. The layers above add the step, the file and the record,
//! which stay separate fields until the error is printed.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// A result with Feedmill's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an error is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ErrorKind {
    /// The recipe or the call is wrong.
    Recipe,
    /// The data is wrong, or cannot be read.
    #[default]
    Data,
    /// A saved state does not fit the pipeline.
    State,
    /// The work was called off.
    Stopped,
}

/// Where in the data something is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file, or a stand-in such as `<records>`.
    pub path: PathBuf,
    /// "line" or "record", and its number from 1.
    pub position: Option<(&'static str, u64)>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.position.map_or(Ok(()), |(unit, number)| write!(f, ", {unit} {number}"))
    }
}

/// Anything that can go wrong.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Default)]
struct Details {
    kind: ErrorKind,
    cause: String,
    help: Option<String>,
    place: Option<Place>,
    step: Option<String>,
    excerpt: Option<String>,
    missing_field: Option<String>,
    found_no_data: bool,
    culprit: Option<[usize; 2]>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, cause: cause.into(), ..Details::default() }))
    }

    /// A mistake in a recipe or a call.
    pub fn recipe(cause: impl Into<String>) -> Error {
        Error::new(ErrorKind::Recipe, cause)
    }

    /// A fault in the data.
    pub fn data(cause: impl Into<String>) -> Error {
        Error::new(ErrorKind::Data, cause)
    }

    /// A state that cannot be resumed.
    pub fn state(cause: impl Into<String>) -> Error {
        Error::new(ErrorKind::State, cause)
    }

    /// The work was called off.
    pub fn stopped() -> Error {
        Error::new(ErrorKind::Stopped, "the loader was stopped")
    }

    /// A record lacks a field that a step needs.
    pub fn missing_field(name: &str) -> Error {
        let mut error = Error::data(format!("the record has no field `{name}`"));
        error.0.missing_field = Some(name.into());
        error
    }

    /// A path was looked up, and no data is there.
    pub fn no_data(cause: impl Into<String>) -> Error {
        let mut error = Error::data(cause);
        error.0.found_no_data = true;
        error
    }

    /// Adds what the user can do about the error.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<Option<String>>) -> Error {
        self.0.help = help.into().or(self.0.help);
        self
    }

    /// As [`Error::with_help`], for a fixed text.
    #[must_use]
    pub fn hint(self, help: &str) -> Error {
        self.with_help(help.to_owned())
    }

    /// Puts `context` and a colon before the cause.
    #[must_use]
    pub fn within(mut self, context: impl fmt::Display) -> Error {
        self.0.cause = format!("{context}: {}", self.0.cause);
        self
    }

    /// Names the place in the data, unless one is named already.
    #[must_use]
    pub fn at(mut self, place: Place) -> Error {
        self.0.place.get_or_insert(place);
        self
    }

    /// Names the file, unless a place is named already.
    #[must_use]
    pub fn in_file(self, path: impl Into<PathBuf>) -> Error {
        self.at(Place { path: path.into(), position: None })
    }

    /// Blames one document of one row, for an op on whole batches. Both count from 0.
    #[must_use]
    pub fn in_document(mut self, row: usize, document: usize) -> Error {
        self.0.culprit = Some([row, document]);
        self
    }

    /// What [`Error::in_document`] was told.
    pub fn culprit(&self) -> Option<[usize; 2]> {
        self.0.culprit
    }

    /// Names the step, unless one is named already.
    #[must_use]
    pub fn in_step(mut self, step: &str) -> Error {
        self.0.step.get_or_insert_with(|| step.into());
        self
    }

    /// Adds the marked lines of the recipe, unless there are some already.
    #[must_use]
    pub fn with_excerpt(mut self, excerpt: String) -> Error {
        self.0.excerpt.get_or_insert(excerpt);
        self
    }

    /// Keeps the error that led to this one, such as a Python exception.
    #[must_use]
    pub fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Error {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Whose fault the error is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong, without the place.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// What the user can do about the error.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// Where in the data the error is.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// The step that met the error.
    pub fn step(&self) -> Option<&str> {
        self.0.step.as_deref()
    }

    /// The field that was missing, if that is the cause.
    pub fn field(&self) -> Option<&str> {
        self.0.missing_field.as_deref()
    }

    /// Whether this is [`Error::no_data`], and not a failure to look.
    pub fn is_no_data(&self) -> bool {
        self.0.found_no_data
    }

    /// The place, the step and the cause, on one line.
    pub fn headline(&self) -> String {
        let Details { cause, place, step, excerpt, .. } = &*self.0;
        match (place, step) {
            (Some(place), Some(step)) => format!("{place}, in `{step}`: {cause}"),
            (Some(place), None) => format!("{place}: {cause}"),
            (None, Some(step)) if excerpt.is_none() => format!("in `{step}`: {cause}"),
            (None, _) => cause.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        if let Some(excerpt) = &self.0.excerpt {
            write!(f, "\n{excerpt}")?;
        }
        self.0.help.as_ref().map_or(Ok(()), |help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
