//! REVEAL's ops for single data sets: questions with their answers, and Wikipedia's image texts.

use feedmill_core::{Error, Record, Result, Value};
use feedmill_op::{Context, Verdict, builds, declare};

use super::texts::{Texts, field, nest, one_text, text_value};
use crate::closures::{PLAIN, Usage};

const PAIRS: &str = "question/answers";
/// The questions of an image in `get_vqa_pair`.
const QUESTIONS: usize = 5;
/// T5's last sentinel, which parts the passages of a piece of knowledge.
const SEPARATOR: &[u8] = b" <extra_id_99> ";
const COMMA: &[u8] = b", ";

/// WIT's three contexts, and then its three captions.
const WIT_FIELDS: [&str; 6] = [
    "hierarchical_section_title",
    "context_section_description",
    "context_page_description",
    "caption_reference_description_canonicalized",
    "caption_alt_text_description_canonicalized",
    "caption_attribution_description_canonicalized",
];

/// What `read` makes of the field `name` inside `question/answers`.
fn of_pairs<'a, T>(
    record: &'a Record,
    name: &str,
    read: impl FnOnce(&'a Value) -> Result<T>,
) -> Result<T> {
    field(record, PAIRS, |pairs| match pairs {
        Value::Record(pairs) if pairs.get(name).is_some() => field(pairs, name, read),
        other => Err(Error::data(format!("{} has no `{name}`", other.describe()))),
    })
}

/// Sets the fields of a pair, with the answers dealt to questions of this `shape`.
fn set_pair(record: &mut Record, shape: &[usize]) -> Result<Verdict> {
    let question = of_pairs(record, "question_text", |value| Ok(value.clone()))?;
    let answers = of_pairs(record, "answers", Texts::of)?.items;
    let (count, questions) = (answers.len(), shape.iter().product::<usize>());
    if count == 0 {
        return Err(Error::data(format!("`{PAIRS}` has no answer")));
    } else if count % questions != 0 {
        let cause = format!("the {count} answers of `{PAIRS}` do not fit {questions} questions");
        return Err(Error::data(cause));
    }
    let each =
        |make: fn(&[&[u8]]) -> Value| nest(shape, &mut answers.chunks(count / questions).map(make));
    let fields = [
        ("question", question),
        ("answers", each(|own| Value::List(own.iter().map(|a| text_value(a.to_vec())).collect()))),
        ("answer", each(|own| text_value(own[0].to_vec()))),
        ("top_answers", each(|own| text_value(own.join(COMMA)))),
    ];
    fields.into_iter().for_each(|(name, value)| record.set(name, value));
    Ok(Verdict::Keep)
}

declare! {
    /// Unpacks OK-VQA's `question/answers` into `question`, `answers`, `answer` and `top_answers`.
    ///
    /// `answers` is a flat list, `answer` is its first, and `top_answers` is all of it with commas.
    ///
    /// Example: `read("captions/photos.jsonl") | get_qa_pair`
    QaPair as "get_qa_pair" {}
}

builds!(QaPair, |_, _| Usage::new([PAIRS], PLAIN).on_records(|record, _| set_pair(record, &[])));

declare! {
    /// Does as `get_qa_pair` for each of an image's five questions in VQA, giving lists of five.
    ///
    /// Example: `read("captions/photos.jsonl") | get_vqa_pair`
    VqaPair as "get_vqa_pair" {}
}

builds!(VqaPair, |_, _| Usage::new([PAIRS], PLAIN)
    .on_records(|record, _| set_pair(record, &[QUESTIONS])));

declare! {
    /// Writes the questions and `top_answers` of `question/answers` as one text, `knowledge`.
    ///
    /// Each reads `Question: What is it? Answer: a cat, a pet,  <extra_id_99> `.
    ///
    /// Example: `read("captions/photos.jsonl") | get_vqa_knowledge`
    VqaKnowledge as "get_vqa_knowledge" {}
}

builds!(VqaKnowledge, |_, _| Usage::new([PAIRS], PLAIN).on_records(set_vqa_knowledge));

fn set_vqa_knowledge(record: &mut Record, _: &mut Context) -> Result<Verdict> {
    let questions = of_pairs(record, "question_text", Texts::flat)?;
    let answers = of_pairs(record, "top_answers", |value| match value {
        Value::List(lists) if lists.len() == questions.len() => {
            lists.iter().map(Texts::flat).collect::<Result<Vec<_>>>()
        }
        other if questions.is_empty() && Texts::of(other)?.items.is_empty() => Ok(Vec::new()),
        other => Err(Error::data(format!(
            "{} is not a list of answers for each of {} questions",
            other.describe(),
            questions.len()
        ))),
    })?;
    let mut parts: Vec<&[u8]> = Vec::new();
    for (question, answers) in questions.into_iter().zip(answers) {
        parts.extend([&b"Question: "[..], question, b" Answer: "]);
        parts.extend(answers.into_iter().flat_map(|answer| [answer, COMMA]));
        parts.push(SEPARATOR);
    }
    record.set("knowledge", text_value(parts.concat()));
    Ok(Verdict::Keep)
}

/// The texts of [`WIT_FIELDS`], the last without the name of its language.
fn wit_texts(record: &Record) -> Result<Vec<&[u8]>> {
    let texts = WIT_FIELDS.iter().map(|name| field(record, name, one_text));
    let mut texts = texts.collect::<Result<Vec<_>>>()?;
    if let Some(last) = texts.last_mut() {
        *last = last.strip_prefix(b"english ").unwrap_or(last);
    }
    Ok(texts)
}

declare! {
    /// Makes `knowledge` and `caption` from a record of WIT.
    ///
    /// `knowledge` is the section's title, its text and the page's, with `<extra_id_99>` between
    /// them. `caption` is the first of the reference, alt text and attribution that is not empty.
    ///
    /// Example: `read("captions/articles.jsonl") | get_wit_knowledge`
    WitKnowledge as "get_wit_knowledge" {}
}

builds!(WitKnowledge, |_, _| Usage::new(WIT_FIELDS, PLAIN).on_records(set_wit_knowledge));

fn set_wit_knowledge(record: &mut Record, _: &mut Context) -> Result<Verdict> {
    let texts = wit_texts(record)?;
    let (contexts, captions) = texts.split_at(3);
    let caption = captions.iter().copied().find(|text| !text.is_empty()).unwrap_or_default();
    let [knowledge, caption] = [contexts.join(SEPARATOR), caption.to_vec()].map(text_value);
    record.set("knowledge", knowledge);
    record.set("caption", caption);
    Ok(Verdict::Keep)
}

declare! {
    /// Makes `knowledge` as `get_wit_knowledge` does, with all three captions at its end.
    ///
    /// Example: `read("captions/articles.jsonl") | get_table_knowledge`
    TableKnowledge as "get_table_knowledge" {}
}

builds!(TableKnowledge, |_, _| {
    Usage::new(WIT_FIELDS, PLAIN).on_records(|record, _| {
        record.set("knowledge", text_value(wit_texts(record)?.join(SEPARATOR)));
        Ok(Verdict::Keep)
    })
});
