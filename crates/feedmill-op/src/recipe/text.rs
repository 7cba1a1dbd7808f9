//! A recipe's source text, and errors that point into it.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use feedmill_core::Error;

use super::{Spec, without_secrets};

/// What the user wrote.
pub struct Text {
    pub content: String,
    /// The recipe file, if the text came from one.
    pub path: Option<String>,
    /// The built-in ops that it could name.
    pub ops: Vec<&'static Spec>,
}

impl Text {
    /// Text that names no op, and is in no file.
    pub fn plain(content: impl Into<String>) -> Arc<Text> {
        Arc::new(Text { content: content.into(), path: None, ops: Vec::new() })
    }

    /// Shows `error` under `span` of the text.
    pub fn mark(&self, error: Error, span: Range<usize>, label: &str) -> Error {
        let annotation =
            AnnotationKind::Primary.span(span).label(Some(label).filter(|l| !l.is_empty()));
        let content = without_secrets(&self.content);
        let snippet = Snippet::source(&content).path(self.path.as_deref()).annotation(annotation);
        let report = Renderer::plain().render(&[Level::ERROR.primary_title("").element(snippet)]);
        let (_title, excerpt) = report.split_once('\n').unwrap_or_default();
        error.with_excerpt(excerpt.to_owned())
    }
}
