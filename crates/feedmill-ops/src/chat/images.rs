//! Matches a conversation's places for images with the images that its record has.

use feedmill_core::wording::count;
use feedmill_core::{Error, Record, Result, Value};
use minijinja::Value as Item;

use super::conversation::{Conversation, Message, Role, image_part};
use super::messages::{Reader, given};
use crate::vision::sources::{self, is_blank};

/// What LLaVA's data has in a text where an image stands.
const MARK: &str = "<image>";

/// The fields in which a typed part may have its image.
const PART_FIELDS: [&str; 5] = ["image", "image_url", "url", "path", "bytes"];

/// Where the image of a typed part is.
pub enum PartImage {
    Own(Value),
    /// In the record's list: at this index, or else the next.
    Listed(Option<usize>),
}

impl PartImage {
    pub fn of(part: &Record) -> Result<PartImage> {
        let is_known =
            |name: &str| PART_FIELDS.contains(&name) || ["type", "index", "detail"].contains(&name);
        if let Some((name, _)) = part.iter().find(|it| !is_known(it.0) && !is_blank(it.1)) {
            let name = name.escape_debug();
            return Err(Error::data(format!(
                "an image's part has `{name}`, which would have no effect"
            ))
            .hint("`processor=` sets the size of all images"));
        }
        let own = PART_FIELDS.iter().filter_map(|name| part.get(name)).find(|it| !is_blank(it));
        Ok(match (own, given(part, "index")) {
            (Some(own), _) => PartImage::Own(own.clone()),
            (None, Some(&Value::Int(index))) => PartImage::Listed(Some(index as usize)),
            (None, _) => PartImage::Listed(None),
        })
    }
}

/// The images of a conversation in their order, each of which then has a part in its messages.
///
/// `listed` are those of the record. Typed parts say where they stand, or else marks in the text.
pub fn place(
    conversation: &mut Conversation,
    reader: &mut Reader,
    listed: &[&Value],
) -> Result<Vec<Value>> {
    let mut parts = std::mem::take(&mut reader.images);
    if parts.is_empty() {
        let (mark, is_token) = reader.spelling(MARK);
        let marks =
            |it: &Message| it.texts().map(|text| text.matches(&mark).count()).sum::<usize>();
        let messages = &mut conversation.messages;
        // An answer may well speak of the tag, and so may typed parts where there is no image.
        let may_mark =
            |it: &&mut Message| it.role != Role::Assistant && !(it.is_list && listed.is_empty());
        let mut found = 0;
        for message in messages.iter_mut().filter(may_mark) {
            found += marks(message);
            split_at_marks(message, &mark);
        }
        reader.spelt -= if is_token { found as u64 } else { 0 };
        let question = messages.iter_mut().find(|it| it.role == Role::User);
        if let Some(question) = question.filter(|_| found == 0 && conversation.is_plain) {
            question.parts.insert_many(0, listed.iter().map(|_| image_part()));
            found = listed.len();
        }
        parts.resize_with(found, || PartImage::Listed(None));
    }
    let places = parts.iter().filter(|part| matches!(part, PartImage::Listed(_))).count();
    if places != listed.len() {
        let (places, images) = (count(places as u64, "place"), count(listed.len() as u64, "image"));
        return Err(Error::data(format!("the conversation has {places} for {images}")).hint(
            "each image in `images` needs an `<image>` in a text, or a part `{\"type\": \"image\"}`; \
             in typed parts, `<image>` is text if the record has no image",
        ));
    }
    let mut next = 0..;
    let image = |part| match part {
        PartImage::Own(image) => Ok(image),
        PartImage::Listed(index) => {
            let index = index.or(next.next()).unwrap_or_default();
            let missing = || Error::data(format!("there is no image of `index` {index}"));
            listed.get(index).map(|&image| image.clone()).ok_or_else(missing)
        }
    };
    parts.into_iter().map(image).collect()
}

fn split_at_marks(message: &mut Message, mark: &str) {
    for part in std::mem::take(&mut message.parts) {
        let Some(text) = part.as_str().filter(|text| text.contains(mark)) else {
            message.parts.push(part);
            continue;
        };
        for (at, piece) in text.split(mark).enumerate() {
            message.parts.extend((at > 0).then(image_part));
            message.parts.extend((!piece.is_empty()).then(|| Item::from(piece)));
        }
    }
}

/// The fields that hold a record's conversation: its own, or those of a tar's `.json` member.
pub fn fields_of(record: &Record) -> &Record {
    match (record.get("__key__"), record.get("json")) {
        (Some(_), Some(Value::Record(fields))) => fields,
        _ => record,
    }
}

/// Whether a record has any image, once `reader` has read its messages.
pub fn are_in(record: &Record, reader: &Reader) -> bool {
    !reader.images.is_empty() || listed(record, reader).map_or(true, |all| !all.is_empty())
}

/// The images that a record lists. Those of a tar's sample are its members, unless parts name them.
pub fn listed<'a>(record: &'a Record, reader: &Reader) -> Result<Vec<&'a Value>> {
    let own = match sources::listed(fields_of(record))? {
        [] => sources::listed(record)?,
        own => own,
    };
    let are_named = reader.images.iter().any(|part| matches!(part, PartImage::Own(_)));
    let members = sources::members(record);
    // A tar's JSON may still have the paths that its images had before.
    let is_stale =
        |it: &Value| matches!(it, Value::Text(name) if sources::member(record, name).is_none());
    let are_stale =
        record.get("__key__").is_some() && own.len() == members.len() && own.iter().all(is_stale);
    Ok(if own.is_empty() && !are_named || are_stale { members } else { own.iter().collect() })
}
