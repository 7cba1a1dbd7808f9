//! big_vision's and Scenic's text ops.

mod format;
mod labels;
mod reveal;
mod split;
mod strings;
mod t5;
mod texts;
mod tokenize;

use feedmill_op::Spec;

pub(super) use self::texts::{Texts, field, index, nest};

pub(super) const ALL: &[&Spec] = &[
    &format::Lower::SPEC,
    &format::Strfmt::SPEC,
    &strings::StrJoin::SPEC,
    &strings::ShuffleChoices::SPEC,
    &strings::StrongHash::SPEC,
    &labels::CocoCaptions::SPEC,
    &labels::ClassNames::SPEC,
    &tokenize::Tokenize::SPEC,
    &tokenize::Tok::SPEC,
    &tokenize::BertTokenize::SPEC,
    &labels::LongestCaption::SPEC,
    &labels::FlatClassNames::SPEC,
    &t5::T5Tokenize::SPEC,
    &t5::ListT5Tokenize::SPEC,
    &t5::MultiT5Tokenize::SPEC,
    &split::FilterTextLength::SPEC,
    &split::MapGenerationSplit::SPEC,
    &reveal::QaPair::SPEC,
    &reveal::VqaPair::SPEC,
    &reveal::VqaKnowledge::SPEC,
    &reveal::WitKnowledge::SPEC,
    &reveal::TableKnowledge::SPEC,
];
