//! Ops on scanned pages, and the task `layoutlm`.

use crate::op::Spec;

pub(super) const ALL: &[&Spec] = &[];
