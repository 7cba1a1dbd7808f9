//! hOCR: HTML whose classes mark pages, lines and words, with their boxes in `title`.

use feedmill_core::Result;
use quick_xml::events::{BytesStart, Event};

use crate::Page;
use crate::markup::Markup;
use crate::parsing::parse_number;

/// Tags that HTML never closes.
const VOID: &[&str] = &["area", "base", "br", "col", "hr", "img", "input", "link", "meta", "wbr"];

#[derive(Clone, Copy, PartialEq)]
enum HocrRole {
    Page,
    Line,
    Word,
    /// Other readings of a character, which are no part of the text.
    Alternative,
    Other,
}

struct OpenElement {
    name: String,
    role: HocrRole,
    bounds: Option<[f64; 4]>,
}

#[derive(Default)]
struct HocrParser {
    pages: Vec<Page>,
    /// The open elements, from the page's down.
    open: Vec<OpenElement>,
    origin: [f64; 2],
    line: i32,
    /// The text of the open word, or of a line in which no word has come.
    text: String,
    line_has_words: bool,
}

pub fn parse(text: &str) -> Result<Vec<Page>> {
    let (mut html, mut parser) = (Markup::new(text, true), HocrParser::default());
    loop {
        match html.next()? {
            Event::Start(tag) => parser.start(&html, &tag)?,
            Event::End(tag) => parser.end(tag.name().as_ref()),
            Event::Eof if parser.open.is_empty() => return Ok(parser.pages),
            Event::Eof => return Err(html.fault("the file is cut off inside a page")),
            // Tesseract indents the characters of a word.
            Event::Text(text) if parser.inside(HocrRole::Word) && text.trim().is_empty() => {}
            _ if parser.open.is_empty() || parser.inside(HocrRole::Alternative) => {}
            event => html.append(&event, &mut parser.text)?,
        }
    }
}

impl HocrParser {
    fn inside(&self, role: HocrRole) -> bool {
        self.open.iter().any(|element| element.role == role)
    }

    fn start(&mut self, html: &Markup, tag: &BytesStart) -> Result<()> {
        let name = tag.name().as_ref().to_ascii_lowercase();
        let [class, title, id] = html.attributes(tag, ["class", "title", "id"])?;
        let title = title.unwrap_or_default();
        let title = html.unescape(&title).unwrap_or_else(|_| title.clone());
        let role = role(&class.unwrap_or_default(), &id.unwrap_or_default(), &name);
        if VOID.contains(&name.as_str()) || self.open.is_empty() && role != HocrRole::Page {
            return Ok(());
        } else if self.open.len() > 256 {
            return Err(html.fault("the elements are nested too deeply"));
        }
        let bounds = match property(&title, "bbox") {
            Some(numbers) => {
                let numbers: Option<Vec<_>> =
                    numbers.split_whitespace().map(parse_number).collect();
                numbers.and_then(|numbers| <[f64; 4]>::try_from(numbers).ok())
            }
            None if role == HocrRole::Word => {
                let line = self.open.iter().rfind(|open| open.role == HocrRole::Line);
                line.and_then(|line| line.bounds)
            }
            None => None,
        };
        match (role, bounds) {
            (HocrRole::Page, Some([x0, y0, x1, y1])) if x0 < x1 && y0 < y1 => {
                let mut page = Page::of_size([x1 - x0, y1 - y0]);
                page.image = property(&title, "image").map(|name| name.trim_matches('"').into());
                page.scanned_as = property(&title, "ppageno").and_then(|n| n.trim().parse().ok());
                self.pages.push(page);
                (self.origin, self.line) = ([x0, y0], -1);
                self.open.clear();
            }
            (HocrRole::Page, _) => {
                return Err(html.fault("a page has no `bbox` that gives its size"));
            }
            (HocrRole::Word, None) => {
                return Err(html.fault("a word has no `bbox` of four numbers"));
            }
            (HocrRole::Word, _) => {
                self.line += i32::from(!self.inside(HocrRole::Line));
                self.line_has_words = true;
                self.text.clear();
            }
            (HocrRole::Line, _) => {
                // A caption may be a line, or hold lines.
                self.line += i32::from(!self.inside(HocrRole::Line) || self.line_has_words);
                self.line_has_words = false;
                self.text.clear();
            }
            _ => {}
        }
        self.open.push(OpenElement { name, role, bounds });
        Ok(())
    }

    /// Closes the element `name`, and any inside it that are still open.
    fn end(&mut self, name: &str) {
        let at = self.open.iter().rposition(|open| open.name.eq_ignore_ascii_case(name));
        let (Some(at), Some(page)) = (at, self.pages.last_mut()) else { return };
        for OpenElement { role, bounds, .. } in self.open.drain(at..).rev() {
            let Some(bounds) = bounds else { continue };
            let bounds = [0, 1, 2, 3].map(|at| bounds[at] - self.origin[at % 2]);
            if role == HocrRole::Word {
                page.push_measured(&self.text, bounds, self.line);
            } else if role == HocrRole::Line && !std::mem::replace(&mut self.line_has_words, true) {
                // Some engines give boxes for lines alone.
                for word in self.text.split_whitespace() {
                    page.push_measured(word, bounds, self.line);
                }
            }
        }
    }
}

fn role(classes: &str, id: &str, tag: &str) -> HocrRole {
    let of = |class| match class {
        "ocr_page" => Some(HocrRole::Page),
        "ocr_line" | "ocrx_line" | "ocr_header" | "ocr_footer" | "ocr_caption"
        | "ocr_textfloat" => Some(HocrRole::Line),
        "ocrx_word" | "ocr_word" => Some(HocrRole::Word),
        "ocr_symbol" => Some(HocrRole::Alternative),
        "ocrx_cinfo" if id.starts_with("lstm_choices") || id.starts_with("timestep") => {
            Some(HocrRole::Alternative)
        }
        _ => None,
    };
    let other = if tag == "del" { HocrRole::Alternative } else { HocrRole::Other };
    classes.split_whitespace().find_map(of).unwrap_or(other)
}

/// The value of one of the properties in a `title`. A semicolon in quotes is no separator.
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
