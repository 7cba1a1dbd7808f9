//! Ops that decode, crop, resize and scale images.

use crate::op::Spec;

pub(super) const ALL: &[&Spec] = &[];
