//! big_vision's and Scenic's text ops.

use crate::op::Spec;

pub(super) const ALL: &[&Spec] = &[];
