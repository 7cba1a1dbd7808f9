//! ALTO: `Page`, `TextLine` and `String` elements, in any one unit of length.

use feedmill_core::Result;
use quick_xml::events::{BytesStart, Event};

use crate::Page;
use crate::markup::Markup;
use crate::parsing::parse_number;

pub fn parse(text: &str) -> Result<Vec<Page>> {
    let mut xml = Markup::new(text, false);
    let (mut pages, mut page) = (Vec::new(), None::<Page>);
    // A word waits for the hyphen that may follow it.
    let mut word: Option<(String, [f64; 4])> = None;
    let mut line_bounds = None;
    let (mut line, mut depth, mut image, mut naming) = (-1, 0usize, String::new(), false);
    loop {
        let event = xml.next()?;
        match &event {
            Event::Start(tag) => {
                depth += 1;
                match (tag.local_name().as_ref(), &mut page) {
                    ("fileName", _) => naming = image.is_empty(),
                    ("Page", _) => (page, line) = (Some(Page::default()), -1),
                    ("TextLine", _) => {
                        (line, line_bounds) = (line + 1, bounds(&xml, tag).ok().flatten())
                    }
                    ("String", Some(page)) => {
                        if page.size.is_none() {
                            return Err(xml.fault("the `Page` has no `WIDTH` and `HEIGHT`"));
                        }
                        // The schema lets a word go without a box.
                        let bounds = bounds(&xml, tag)?.or(line_bounds).ok_or_else(|| {
                            xml.fault("a `String` lacks one of `HPOS`, `VPOS`, `WIDTH` and `HEIGHT`, and so does its line")
                        })?;
                        let next = (content(&xml, tag)?, bounds);
                        if let Some((text, bounds)) = word.replace(next) {
                            page.push_measured(&text, bounds, line.max(0));
                        }
                    }
                    ("HYP", _) => {
                        if let Some((text, _)) = &mut word {
                            text.push_str(&content(&xml, tag)?);
                        }
                    }
                    _ => {}
                }
                // A print space that starts at the corner stands for a page that gives no size.
                if let Some(page) = page.as_mut().filter(|page| page.size.is_none())
                    && matches!(tag.local_name().as_ref(), "Page" | "PrintSpace")
                    && let [None | Some(0.0), None | Some(0.0), Some(width), Some(height)] =
                        lengths(&xml, tag)?
                {
                    page.size = (width > 0.0 && height > 0.0).then_some([width, height]);
                }
            }
            Event::End(tag) => {
                (depth, naming) = (depth.saturating_sub(1), false);
                let name = tag.local_name();
                if let ("TextLine" | "Page", Some(page)) = (name.as_ref(), &mut page)
                    && let Some((text, bounds)) = word.take()
                {
                    page.push_measured(&text, bounds, line.max(0));
                }
                line_bounds.take_if(|_| name.as_ref() == "TextLine");
                if name.as_ref() == "Page" {
                    pages.extend(page.take());
                }
            }
            Event::Eof if depth > 0 => return Err(xml.fault("the file is cut off")),
            Event::Eof => break,
            _ if naming => xml.append(&event, &mut image)?,
            _ => {}
        }
    }
    let image = Some(image.trim()).filter(|name| !name.is_empty());
    pages.iter_mut().for_each(|page| page.image = image.map(String::from));
    Ok(pages)
}

fn content(xml: &Markup, tag: &BytesStart) -> Result<String> {
    let [content] = xml.attributes(tag, ["CONTENT"])?;
    Ok(xml.unescape(&content.ok_or_else(|| xml.fault("`CONTENT` is missing"))?)?.into())
}

fn lengths(xml: &Markup, tag: &BytesStart) -> Result<[Option<f64>; 4]> {
    let texts = xml.attributes(tag, ["HPOS", "VPOS", "WIDTH", "HEIGHT"])?;
    match texts.iter().flatten().find(|text| parse_number(text).is_none()) {
        Some(text) => Err(xml.fault(format_args!("the length {text:?} is no number"))),
        None => Ok(texts.map(|text| parse_number(&text?))),
    }
}

fn bounds(xml: &Markup, tag: &BytesStart) -> Result<Option<[f64; 4]>> {
    Ok(match lengths(xml, tag)? {
        [Some(left), Some(top), Some(width), Some(height)] => {
            Some([left, top, left + width, top + height])
        }
        _ => None,
    })
}
