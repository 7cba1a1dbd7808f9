//! big_vision's ops on fields and arrays of any kind.

use crate::op::Spec;

pub(super) const ALL: &[&Spec] = &[];
