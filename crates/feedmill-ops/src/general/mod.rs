//! big_vision's ops on fields and arrays of any kind.

mod choice;
mod items;
mod onehot;
mod sequences;
mod shapes;
mod stacks;
mod structure;
mod tensor;

use feedmill_op::Spec;

pub(super) use self::tensor::checked_size;

pub(super) const ALL: &[&Spec] = &[
    &structure::Flatten::SPEC,
    &structure::CopyField::SPEC,
    &structure::FindField::SPEC,
    &structure::SetDefault::SPEC,
    &structure::Tuplify::SPEC,
    &choice::Choice::SPEC,
    &choice::ChoiceNoReplacement::SPEC,
    &items::GetIdx::SPEC,
    &items::Majority::SPEC,
    &onehot::OneHot::SPEC,
    &onehot::OneHot::SCENIC,
    &shapes::PadToShape::SPEC,
    &shapes::Concat::SPEC,
    &shapes::Reshape::SPEC,
    &shapes::SqueezeLastDim::SPEC,
    &sequences::MaskedConcat::SPEC,
    &sequences::ToLen::SPEC,
    &stacks::StackImages::SPEC,
    &stacks::Replicate::SPEC,
    &stacks::EnsureShape::SPEC,
];
