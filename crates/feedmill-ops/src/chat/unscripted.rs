//! What has images among its tokens and no chat template: documents, and PaliGemma's prompts.

use feedmill_core::wording::count;
use feedmill_core::{Error, Record, Result, Value};

use super::conversation::{Conversation, Role};
use super::images::fields_of;
use super::messages::{Reader, given, unexpected};
use crate::vision::sources::{self, is_blank};

/// The field that lists a document's texts.
pub const TEXTS: &str = "texts";

/// A document whose `texts` and `images` are parallel lists, as in OBELICS.
pub struct Document {
    /// With a placeholder for each image.
    pub text: String,
    pub images: Vec<Value>,
}

impl Document {
    /// The record's `texts`, if they are a document's and no questions with their answers.
    pub fn texts(record: &Record) -> Option<&[Value]> {
        let Value::List(texts) = given(fields_of(record), TEXTS)? else { return None };
        texts.iter().all(|text| !matches!(text, Value::Record(_))).then_some(texts)
    }

    /// Where both lists have an item, the image comes first.
    pub fn read(
        (record, texts): (&Record, &[Value]),
        placeholder: &str,
        reader: &mut Reader,
    ) -> Result<Document> {
        let mut images = Vec::from_iter(sources::listed(fields_of(record))?);
        let members = sources::members(record);
        if images.iter().all(|image| is_blank(image)) && !members.is_empty() {
            // A tar's images fill the gaps between the texts.
            let gaps = texts.iter().filter(|text| **text == Value::Null).count();
            if gaps != members.len() {
                let images = count(members.len() as u64, "image");
                return Err(Error::data(format!("`texts` has {gaps} nulls for {images}")));
            }
            let mut members = members.into_iter();
            let fill = |text| if text == &Value::Null { members.next() } else { None };
            images = texts.iter().map(fill).map(|it| it.unwrap_or(&Value::Null)).collect();
        }
        if !images.is_empty() && images.len() != texts.len() {
            let (texts, images) = (texts.len(), images.len());
            return Err(Error::data(format!(
                "`texts` has {texts} items, and `images` has {images}"
            ))
            .hint("each list has a null where the other has the document's next part"));
        }
        let (mut document, mut run) =
            (Document { text: String::new(), images: vec![] }, String::new());
        for (at, text) in texts.iter().enumerate() {
            if let Some(image) = images.get(at).filter(|image| !is_blank(image)) {
                document.text.extend([&reader.marked(&std::mem::take(&mut run)), placeholder]);
                document.images.push((*image).clone());
            }
            match text {
                Value::Null => {}
                Value::Text(text) => run += text,
                other => return Err(unexpected("an item of `texts`", other, "text or null")),
            }
        }
        document.text += &reader.marked(&run);
        Ok(document)
    }
}

/// big_vision's `prefix` and `suffix`, as a prompt and its completion.
pub fn as_prompt(fields: &Record) -> Option<Record> {
    let [prefix, suffix] = [given(fields, "prefix")?, given(fields, "suffix")?];
    Some(Record::from_iter([("prompt", prefix.clone()), ("completion", suffix.clone())]))
}

/// The prompt and the answer of a conversation that has one of each, and its images first.
pub fn prefix_and_suffix(conversation: &Conversation) -> Result<[String; 2]> {
    let is_usual = conversation.tools.is_none() && conversation.variables.is_empty();
    match &conversation.messages[..] {
        [prompt, answer]
            if is_usual
                && (prompt.role, answer.role) == (Role::User, Role::Assistant)
                && answer.is_trained
                && answer.calls.is_empty()
                && answer.reasoning.is_none() =>
        {
            let texts = prompt.parts.iter().skip_while(|part| part.as_str().is_none());
            if !texts.chain(&answer.parts).all(|part| part.as_str().is_some()) {
                return Err(Error::data("this model takes its images before all text"));
            }
            Ok([prompt, answer].map(|message| message.texts().collect()))
        }
        _ => Err(Error::data("this model takes one prompt and its answer, and nothing else")
            .hint("`flat_map` can make a record of each exchange")),
    }
}
