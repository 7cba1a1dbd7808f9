//! Storage and file formats for Feedmill.

pub mod hub;
