//! What the readers of hOCR and ALTO share: tags, attributes and text, with entities resolved.

use std::borrow::Cow;
use std::fmt::Display;

use feedmill_core::{Error, Result};
use html_escape::NAMED_ENTITIES;
use quick_xml::Reader;
use quick_xml::escape::unescape_with;
use quick_xml::events::{BytesStart, Event};

use crate::parsing::error_at;

pub struct Markup<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    /// Where the last event starts.
    at: usize,
    html: bool,
}

impl<'a> Markup<'a> {
    /// With `html`, tags need not be closed, and an ampersand may stand alone.
    pub fn new(text: &'a str, html: bool) -> Markup<'a> {
        let mut reader = Reader::from_str(text);
        let config = reader.config_mut();
        (config.check_end_names, config.allow_unmatched_ends) = (!html, html);
        (config.allow_dangling_amp, config.expand_empty_elements) = (html, true);
        Markup { text, reader, at: 0, html }
    }

    pub fn next(&mut self) -> Result<Event<'a>> {
        self.at = self.reader.buffer_position() as usize;
        self.reader.read_event().map_err(|error| self.fault(error))
    }

    /// The error for the last event.
    pub fn fault(&self, cause: impl Display) -> Error {
        error_at(self.text.as_bytes(), self.at, cause)
    }

    /// The values of the attributes `names`.
    pub fn attributes<'t, const N: usize>(
        &self,
        tag: &'t BytesStart,
        names: [&str; N],
    ) -> Result<[Option<Cow<'t, str>>; N]> {
        let mut values = [const { None }; N];
        for attribute in tag.html_attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| self.fault(error))?;
            let key: &str = attribute.key.as_ref();
            if let Some(at) = names.iter().position(|name| name.eq_ignore_ascii_case(key)) {
                values[at] = Some(attribute.value);
            }
        }
        Ok(values)
    }

    pub fn unescape<'t>(&self, text: &'t str) -> Result<Cow<'t, str>> {
        let entity = |name: &str| {
            let at = NAMED_ENTITIES.binary_search_by_key(&name.as_bytes(), |(name, _)| name);
            at.ok().map(|at| NAMED_ENTITIES[at].1)
        };
        unescape_with(text, entity).map_err(|error| self.fault(error))
    }

    /// Appends the text that `event` stands for, if it is text.
    pub fn append(&self, event: &Event, text: &mut String) -> Result<()> {
        match event {
            Event::Text(plain) => text.push_str(plain),
            Event::CData(plain) => text.push_str(plain),
            Event::GeneralRef(name) => {
                let written = format!("&{};", &**name);
                match self.unescape(&written) {
                    // To HTML, as in `AT&T;`, it is text.
                    Err(_) if self.html => text.push_str(&written),
                    resolved => text.push_str(&resolved?),
                }
            }
            _ => {}
        }
        Ok(())
    }
}
