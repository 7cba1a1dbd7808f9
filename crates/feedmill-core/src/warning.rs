//! A warning that any thread may raise, for the caller's thread to pass on.

use std::sync::{Arc, OnceLock};

/// Keeps the first warning that it is given. Its clones share that warning.
#[derive(Clone, Debug, Default)]
pub struct WarningSlot(Arc<OnceLock<String>>);

impl WarningSlot {
    /// Sets the warning, unless there is one.
    pub fn raise(&self, warning: String) {
        self.0.get_or_init(|| warning);
    }

    /// The warning, once it is raised.
    pub fn warning(&self) -> Option<&str> {
        self.0.get().map(String::as_str)
    }
}
