//! Storage and file formats for Feedmill.
