//! Stands in for `table` in a build without the `tables` feature.

use std::sync::Arc;

use feedmill_core::{Error, Limits, Result};

use crate::container::Container;
use crate::format::Format;

/// Refuses Parquet and Arrow files, which this build cannot read.
pub fn table_reader(_: Format, _: Limits) -> Result<Arc<dyn Container>> {
    Err(not_built())
}

pub fn not_built() -> Error {
    Error::recipe("this build cannot read or write Parquet and Arrow")
        .hint("build Feedmill with the `tables` feature")
}
