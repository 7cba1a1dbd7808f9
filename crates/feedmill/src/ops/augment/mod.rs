//! RandAugment, patches, and the task `image_text`.

use crate::op::Spec;

pub(super) const ALL: &[&Spec] = &[];
