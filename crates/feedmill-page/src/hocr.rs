//! hOCR: HTML whose classes mark pages, lines and words, with their boxes in `title`.

use feedmill_core::Result;
use quick_xml::events::{BytesStart, Event};

use crate::Page;
use crate::format::measure;
use crate::markup::Markup;

/// Tags that HTML never closes.
const VOID: &[&str] = &["area", "base", "br", "col", "hr", "img", "input", "link", "meta", "wbr"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Page,
    Line,
    Word,
    /// Other readings of a character, which are no part of the text.
    Alternative,
    Other,
}

struct Element {
    name: String,
    kind: Kind,
    bounds: Option<[f64; 4]>,
}

#[derive(Default)]
struct Reader {
    pages: Vec<Page>,
    /// The open elements, from the page's down.
    open: Vec<Element>,
    origin: [f64; 2],
    line: i32,
    /// The text of the open word, or of a line in which no word has come.
    text: String,
    line_has_words: bool,
}

pub fn parse(text: &str) -> Result<Vec<Page>> {
    let (mut html, mut reader) = (Markup::new(text, true), Reader::default());
    loop {
        match html.next()? {
            Event::Start(tag) => reader.start(&html, &tag)?,
            Event::End(tag) => reader.end(tag.name().as_ref()),
            Event::Eof if reader.open.is_empty() => return Ok(reader.pages),
            Event::Eof => return Err(html.fault("the file is cut off inside a page")),
            // Tesseract indents the characters of a word.
            Event::Text(text) if reader.inside(Kind::Word) && text.trim().is_empty() => {}
            _ if reader.open.is_empty() || reader.inside(Kind::Alternative) => {}
            event => html.append(&event, &mut reader.text)?,
        }
    }
}

impl Reader {
    fn inside(&self, kind: Kind) -> bool {
        self.open.iter().any(|element| element.kind == kind)
    }

    fn start(&mut self, html: &Markup, tag: &BytesStart) -> Result<()> {
        let name = tag.name().as_ref().to_ascii_lowercase();
        let [class, title, id] = html.attributes(tag, ["class", "title", "id"])?;
        let title = title.unwrap_or_default();
        let title = html.unescape(&title).unwrap_or_else(|_| title.clone());
        let kind = kind(&class.unwrap_or_default(), &id.unwrap_or_default(), &name);
        if VOID.contains(&name.as_str()) || self.open.is_empty() && kind != Kind::Page {
            return Ok(());
        } else if self.open.len() > 256 {
            return Err(html.fault("the elements are nested too deeply"));
        }
        let bounds = property(&title, "bbox").and_then(|numbers| {
            let numbers: Option<Vec<_>> = numbers.split_whitespace().map(measure).collect();
            <[f64; 4]>::try_from(numbers?).ok()
        });
        match (kind, bounds) {
            (Kind::Page, Some([x0, y0, x1, y1])) if x0 < x1 && y0 < y1 => {
                let mut page = Page::of_size([x1 - x0, y1 - y0]);
                page.image = property(&title, "image").map(|name| name.trim_matches('"').into());
                page.scanned_as = property(&title, "ppageno").and_then(|n| n.trim().parse().ok());
                self.pages.push(page);
                (self.origin, self.line) = ([x0, y0], -1);
                self.open.clear();
            }
            (Kind::Page, _) => return Err(html.fault("a page has no `bbox` that gives its size")),
            (Kind::Word, None) => return Err(html.fault("a word has no `bbox` of four numbers")),
            (Kind::Word, _) => {
                self.line += i32::from(!self.inside(Kind::Line));
                self.line_has_words = true;
                self.text.clear();
            }
            (Kind::Line, _) => {
                // A caption may be a line, or hold lines.
                self.line += i32::from(!self.inside(Kind::Line) || self.line_has_words);
                self.line_has_words = false;
                self.text.clear();
            }
            _ => {}
        }
        self.open.push(Element { name, kind, bounds });
        Ok(())
    }

    /// Closes the element `name`, and any inside it that are still open.
    fn end(&mut self, name: &str) {
        let at = self.open.iter().rposition(|open| open.name.eq_ignore_ascii_case(name));
        let (Some(at), Some(page)) = (at, self.pages.last_mut()) else { return };
        for Element { kind, bounds, .. } in self.open.drain(at..).rev() {
            let Some(bounds) = bounds else { continue };
            let bounds = [0, 1, 2, 3].map(|at| bounds[at] - self.origin[at % 2]);
            if kind == Kind::Word {
                page.push_measured(&self.text, bounds, self.line);
            } else if kind == Kind::Line && !std::mem::replace(&mut self.line_has_words, true) {
                // Some engines give boxes for lines alone.
                for word in self.text.split_whitespace() {
                    page.push_measured(word, bounds, self.line);
                }
            }
        }
    }
}

fn kind(classes: &str, id: &str, tag: &str) -> Kind {
    let of = |class| match class {
        "ocr_page" => Some(Kind::Page),
        "ocr_line" | "ocrx_line" | "ocr_header" | "ocr_footer" | "ocr_caption"
        | "ocr_textfloat" => Some(Kind::Line),
        "ocrx_word" | "ocr_word" => Some(Kind::Word),
        "ocr_symbol" => Some(Kind::Alternative),
        "ocrx_cinfo" if id.starts_with("lstm_choices") || id.starts_with("timestep") => {
            Some(Kind::Alternative)
        }
        _ => None,
    };
    let other = if tag == "del" { Kind::Alternative } else { Kind::Other };
    classes.split_whitespace().find_map(of).unwrap_or(other)
}

/// The value of one of the properties in a `title`. A semicolon in quotes parts none.
fn property<'a>(title: &'a str, name: &str) -> Option<&'a str> {
    let mut quoted = false;
    let mut properties = title.split(|letter| {
        quoted ^= letter == '"';
        letter == ';' && !quoted
    });
    properties.find_map(|property| {
        let (key, value) = property.trim().split_once(char::is_whitespace)?;
        (key == name).then(|| value.trim())
    })
}
