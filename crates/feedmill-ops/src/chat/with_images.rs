//! From a record to its ids and labels, for a vision-language model.

use feedmill_core::sequences::IMAGE_SPANS;
use feedmill_core::{Error, Name, Record, Result, Value};
use feedmill_image::Size;
use feedmill_op::assets::Model;
use feedmill_op::{Builder, Context, FolderPath, ListKind};

use super::conversation::{Conversation, Message};
use super::encoder::{ChatEncoder, Encoded, Loss, Unlabelled};
use super::messages::Reader;
use super::unscripted::{Document, as_prompt, prefix_and_suffix};
use super::{images, layouts};
use crate::family::document_end;
use crate::image_spans::PendingImage;
use crate::load_file::Root;
use crate::vision::sources;
use crate::vision::tokens::ImageTokens;
use crate::vision::{Layout, Processor, TokenTypes};

/// Each image of a record, with its grid of tiles or patches.
pub type Images = Vec<(PendingImage, Size)>;

pub struct ImageEncoder {
    processor: Processor,
    tokens: ImageTokens,
    root: Root,
    key: Option<Name>,
    loss: Loss,
    /// The ids before a text that has no template, and the one after it.
    start: Vec<u32>,
    end: u32,
}

impl ImageEncoder {
    pub fn new(
        model: &Model,
        processor: Processor,
        (key, loss, root): (Option<Name>, Loss, Option<&FolderPath>),
        builder: &mut Builder,
    ) -> Result<ImageEncoder> {
        let special = model.tokenizer().special();
        let mut start = special.single.prefix.clone();
        if !processor.kind.has_chat() {
            start = vec![special.bos.ok_or_else(|| model.lacks("BOS token"))?];
            if loss == Loss::All {
                return Err(Error::recipe(
                    "this model reads its prompt both ways, and would copy it",
                )
                .hint("leave `loss` out"));
            }
        }
        // Where a model has several, a document ends as its processor's texts do.
        let end = document_end(model, None, builder).or_else(|error| special.eos.ok_or(error))?;
        builder.schema.has_image_spans = true;
        if let Some(name) = processor.kind.types_field() {
            builder.schema.set_list(&name, ListKind::per_token(0));
        }
        let root = Root::new(root, builder);
        let tokens = ImageTokens::new(processor.kind, model)?;
        Ok(ImageEncoder { processor, tokens, root, key, loss, start, end })
    }

    /// The record's ids, its messages unless it is a document, and its images.
    pub fn encode(
        &self,
        chat: &ChatEncoder,
        record: &Record,
        reader: &mut Reader,
        cx: &mut Context,
    ) -> Result<(Encoded, Vec<Message>, Images)> {
        let (fields, kind) = (images::fields_of(record), self.processor.kind);
        let has_chat = kind.has_chat();
        let has_no_messages = self.key.is_none() && !layouts::has_conversation(fields);
        if let Some(texts) = Document::texts(record).filter(|_| has_no_messages) {
            if !has_chat {
                return Err(Error::recipe(
                    "this model takes a prompt and its answer, and no documents",
                ));
            }
            let Document { mut text, images } =
                Document::read((record, texts), kind.placeholder, reader)?;
            let (images, layouts) = self.open(images, record, cx)?;
            self.tokens.expand(&mut text, &layouts, std::iter::empty())?;
            let ids = [&self.start[..], &chat.text.encode(&text, &[])?.0, &[self.end]].concat();
            let found = self.tokens.find(&ids, &layouts)?;
            let unlabelled = Unlabelled { ids, turns: Vec::new(), images: found };
            return Ok((chat.label(unlabelled, &[], Loss::All, cx.tally)?, Vec::new(), images));
        }
        let renamed = as_prompt(fields).filter(|_| has_no_messages && !has_chat);
        let mut conversation =
            layouts::conversation(renamed.as_ref().unwrap_or(fields), self.key.as_ref(), reader)?;
        let listed = images::listed(record, reader)?;
        let (images, layouts) =
            self.open(images::place(&mut conversation, reader, &listed)?, record, cx)?;
        let mut unlabelled = if has_chat {
            let mut rendered = chat.render(&conversation)?;
            let offsets = rendered.spans.iter_mut().flat_map(|span| {
                let (cue, stop) = (&mut span.cue, &mut span.stop.at);
                [&mut cue.start, &mut cue.end, &mut span.start, &mut stop.start, &mut stop.end]
            });
            self.tokens.expand(&mut rendered.text, &layouts, offsets)?;
            chat.tokenize(&rendered, cx.tally)?
        } else {
            self.prefix_and_suffix(chat, &conversation, &layouts)?
        };
        unlabelled.images = self.tokens.find(&unlabelled.ids, &layouts)?;
        let encoded = chat.label(unlabelled, &conversation.messages, self.loss, cx.tally)?;
        Ok((encoded, conversation.messages, images))
    }

    fn open(
        &self,
        sources: Vec<Value>,
        record: &Record,
        cx: &Context,
    ) -> Result<(Images, Vec<Layout>)> {
        sources::refuse_unseen(images::fields_of(record), !sources.is_empty())?;
        let open = |source: &Value| {
            let image = sources::open(source, record, (&self.root, &self.processor), cx)?;
            let layout = self.processor.layout(image.size)?;
            Ok(((image, layout.grid), layout))
        };
        let numbered = |(at, source): (usize, &Value)| {
            open(source).map_err(|error: Error| error.within(format_args!("image {}", at + 1)))
        };
        sources.iter().enumerate().map(numbered).collect()
    }

    /// The images, BOS, the prompt and a newline; then the answer and EOS.
    fn prefix_and_suffix(
        &self,
        chat: &ChatEncoder,
        conversation: &Conversation,
        layouts: &[Layout],
    ) -> Result<Unlabelled> {
        let [prompt, answer] = prefix_and_suffix(conversation)?;
        let images = String::from_iter(layouts.iter().map(|layout| &*layout.text));
        let ids_of = |text: &str| chat.text.encode(text, &[]).map(|(ids, _)| ids);
        let prefix = [ids_of(&images)?, self.start.clone(), ids_of(&(prompt + "\n"))?].concat();
        let ids = [&prefix[..], &ids_of(&answer)?, &[self.end]].concat();
        Ok(Unlabelled { turns: vec![(1, prefix.len()..ids.len())], ids, images: Vec::new() })
    }

    /// `image_spans`, and the processor's per-token field, for what is left of a record in `encoded`.
    pub fn fields(&self, encoded: &Encoded, images: Images) -> Record {
        let span =
            |((image, grid), tokens): ((PendingImage, Size), _)| image.into_span(tokens, grid);
        let spans = images.into_iter().zip(encoded.images.iter().cloned()).map(span).collect();
        let mut fields = Record::of(IMAGE_SPANS, Value::List(spans));
        let is_marked = |(at, id): (usize, &i32)| match self.processor.kind.types {
            TokenTypes::Suffix => encoded.turns.iter().any(|(_, turn)| turn.contains(&at)),
            _ => id.cast_unsigned() == self.tokens.id,
        };
        if let Some(name) = self.processor.kind.types_field() {
            let types = encoded.ids.iter().enumerate().map(is_marked).map(i32::from);
            fields.set(name, Vec::from_iter(types));
        }
        fields
    }
}
