//! Writes a view as HTML that has no script and loads nothing.
//!
//! Every piece of text goes through [`Escaped`]. Numbers and fixed names are all else that is written.

use std::fmt::{self, Display, Formatter, Write};

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use feedmill_core::wording::printable;
use feedmill_image::{Image, Size};

use super::view::{Figure, History, Mark, Picture, Region, RowView, SHORT, TokenView, View};

const STYLE: &str = include_str!("page.css");

/// Forbids whatever the page does not hold, should any text ever slip through as markup.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; \
                      base-uri 'none'; form-action 'none'";

/// The colours that a row's documents take in turn.
const COLOURS: usize = 4;

/// Text, escaped for an element or a quoted attribute.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        printable(&self.0.replace('\n', "↵")).chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ => f.write_char(c),
        })
    }
}

impl View {
    /// A page that needs no other file.
    pub fn page(&self) -> String {
        format!(
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta name=\"color-scheme\" content=\"light dark\">\n\
             <link rel=\"icon\" href=\"data:,\"><title>{} · Feedmill</title></head>\n\
             <body class=\"feedmill-page\">{}</body></html>\n",
            Escaped(&self.title),
            self.fragment()
        )
    }

    /// The same as an element for a notebook, whose style touches nothing around it.
    pub fn fragment(&self) -> String {
        fmt::from_fn(|f| view(f, self)).to_string()
    }
}

fn view(f: &mut Formatter, view: &View) -> fmt::Result {
    // The other classes keep a notebook from typesetting what lies between two dollars.
    writeln!(f, "<div class=\"feedmill tex2jax_ignore mathjax_ignore\"><style>\n{STYLE}</style>")?;
    write!(f, "<header><h1>{}</h1>", Escaped(&view.title))?;
    write!(f, "<p class=\"facts\">{}</p>", Escaped(&view.facts.join(" · ")))?;
    write!(f, "<p class=\"recipe\">{}</p><ul class=\"fields\">", Escaped(&view.recipe))?;
    for (name, kind) in &view.fields {
        write!(f, "<li><b>{}</b> {}</li>", Escaped(name), Escaped(kind))?;
    }
    f.write_str("</ul><ul class=\"legend\">")?;
    for mark in view.legend() {
        write!(f, "<li><span class=\"{}\">{}</span></li>", class(mark), mark.meaning())?;
    }
    f.write_str("</ul>")?;
    figures(f, &view.shared)?;
    let is_small = |figure: &Figure| match figure {
        Figure::Tokens { tokens, .. } => tokens.len() < 80,
        Figure::Pictures(all) => all.len() < 3 && all.iter().all(|one| one.words.is_empty()),
        Figure::Value { text, .. } => text.len() < 400,
    };
    let is_card = |row: &RowView| {
        matches!(row.figures[..], [Figure::Pictures(_), ..]) && row.figures.iter().all(is_small)
    };
    let cards = if view.rows.iter().all(is_card) { " cards" } else { "" };
    writeln!(f, "</header>\n<div class=\"rows{cards}\">")?;
    view.rows.iter().try_for_each(|one| row(f, one))?;
    f.write_str("</div></div>")
}

fn row(f: &mut Formatter, row: &RowView) -> fmt::Result {
    write!(f, "<section><div class=\"top\"><h2>{}</h2>", Escaped(&row.title))?;
    for badge in &row.badges {
        let class = if badge.altered { "badge altered" } else { "badge" };
        let (text, field) = (Escaped(&badge.text), Escaped(&badge.field));
        write!(f, "<span class=\"{class}\">{text} <small>{field}</small></span>")?;
    }
    f.write_str("<ul class=\"origins\">")?;
    for (at, origin) in row.origins.iter().enumerate() {
        f.write_str("<li>")?;
        if let Some(tag) = &origin.tag {
            write!(f, "<b class=\"tag p{}\">{}</b>", at % COLOURS, Escaped(tag))?;
        }
        write!(f, "<bdi>{}</bdi></li>", Escaped(&origin.place))?;
    }
    f.write_str("</ul></div><div class=\"drawn\">")?;
    figures(f, &row.figures)?;
    f.write_str("</div>\n<details class=\"steps\"><summary>Step by step</summary>")?;
    history(f, &row.history)?;
    f.write_str("</details></section>\n")
}

fn history(f: &mut Formatter, history: &History) -> fmt::Result {
    f.write_str("<ol>")?;
    for (place, joined) in &history.joined {
        write!(f, "<li><details><summary>From <bdi>{}</bdi></summary>", Escaped(place))?;
        self::history(f, joined)?;
        f.write_str("</details></li>")?;
    }
    if history.more > 0 {
        write!(f, "<li>and {} more</li>", history.more)?;
    }
    for step in &history.steps {
        let (text, effect) = (Escaped(&step.text), Escaped(&step.effect));
        let title = format_args!("<code>{text}</code> <small>{effect}</small>");
        if step.figures.is_empty() {
            writeln!(f, "<li class=\"idle\">{title}</li>")?;
            continue;
        }
        write!(f, "<li><details><summary>{title}</summary>")?;
        figures(f, &step.figures)?;
        f.write_str("</details></li>\n")?;
    }
    f.write_str("</ol>")
}

fn figures(f: &mut Formatter, figures: &[Figure]) -> fmt::Result {
    let head = |f: &mut Formatter, name: &str, note: &str| {
        write!(f, "<h3>{} <small>{}</small></h3>", Escaped(name), Escaped(note))
    };
    f.write_str("<div class=\"figures\">")?;
    for figure in figures {
        let Figure::Pictures(pictures) = figure else { continue };
        f.write_str("<div class=\"pictures\">")?;
        pictures.iter().try_for_each(|one| picture(f, one))?;
        f.write_str("</div>")?;
    }
    f.write_str("<div class=\"lines\">")?;
    for figure in figures {
        match figure {
            Figure::Pictures(_) => {}
            Figure::Tokens { name, note, tokens } => {
                head(f, name, note)?;
                write!(f, "<p class=\"tokens\" dir=\"auto\" data-field=\"{}\">", Escaped(name))?;
                tokens.iter().enumerate().try_for_each(|(at, one)| token(f, one, at == 0))?;
                f.write_str("</p>")?;
            }
            Figure::Value { name, note, text, .. } if text.len() < SHORT => {
                let (name, text, note) = (Escaped(name), Escaped(text), Escaped(note));
                write!(
                    f,
                    "<h3>{name} <bdi class=\"short\">{text}</bdi> <small>{note}</small></h3>"
                )?;
            }
            Figure::Value { name, note, text, prose } => {
                head(f, name, note)?;
                let class = if *prose { "prose\" dir=\"auto" } else { "numbers" };
                let (name, text) = (Escaped(name), Escaped(text));
                write!(f, "<p class=\"{class}\" data-field=\"{name}\">{text}</p>")?;
            }
        }
    }
    f.write_str("</div></div>")
}

fn class(mark: Mark) -> &'static str {
    match mark {
        Mark::Plain => "plain",
        Mark::Masked => "masked",
        Mark::Replaced => "replaced",
        Mark::Kept => "kept",
        Mark::Sentinel => "sentinel",
        Mark::Target => "target",
        Mark::NoLoss => "no-loss",
        Mark::Covered => "covered",
        Mark::Image => "image",
        Mark::Unknown => "unknown",
        Mark::Special => "special",
        Mark::Padding => "padding",
    }
}

fn token(f: &mut Formatter, token: &TokenView, is_first: bool) -> fmt::Result {
    let (colour, gap) = (token.part % COLOURS, if is_first { "" } else { " " });
    if let Some(heading) = &token.heading {
        write!(f, "{gap}<b class=\"tag p{colour}\">{}</b>", Escaped(heading))?;
    }
    // The space that starts a word lies outside its token's colour, and lets the line break.
    let (space, text) = token.spaced();
    let space = if token.heading.is_some() || space.is_empty() { "" } else { gap };
    let covered = if token.covered { " covered" } else { "" };
    let (class, numbers) = (class(token.mark), Escaped(&token.numbers));
    write!(f, "{space}<span class=\"{class} p{colour}{covered}\" title=\"{numbers}\">")?;
    Escaped(text).fmt(f)?;
    if let Some(hidden) = token.original() {
        write!(f, "<ins>{}</ins>", Escaped(hidden))?;
    }
    f.write_str("</span>")?;
    // A paragraph cannot hold a `figure`.
    token.picture.iter().try_for_each(|one| {
        f.write_str("<i class=\"inline\">")?;
        drawing(f, one)?;
        write!(f, "<small>{}</small></i>", Escaped(&one.note))
    })
}

fn picture(f: &mut Formatter, picture: &Picture) -> fmt::Result {
    let (name, note) = (Escaped(&picture.name), Escaped(&picture.note));
    write!(f, "<figure data-field=\"{name}\">")?;
    drawing(f, picture)?;
    write!(f, "<figcaption><b>{name}</b> {note}</figcaption></figure>")
}

fn drawing(f: &mut Formatter, picture: &Picture) -> fmt::Result {
    let Size { height, width } = picture.drawn;
    let place = |[left, top, right, bottom]: Region| {
        let (across, down) = (width as f64, height as f64);
        let (wide, high) = ((right - left).max(0.0), (bottom - top).max(0.0));
        [left * across, top * down, wide * across, high * down]
    };
    let rect = |f: &mut Formatter, class: &str, frame: Region| {
        let [x, y, w, h] = place(frame);
        write!(
            f,
            "<rect class=\"{class}\" x=\"{x:.2}\" y=\"{y:.2}\" width=\"{w:.2}\" height=\"{h:.2}\">"
        )
    };
    let (name, sides) = (Escaped(&picture.name), format!("width=\"{width}\" height=\"{height}\""));
    write!(f, "<svg role=\"img\" aria-label=\"{name}\" viewBox=\"0 0 {width} {height}\" {sides}>")?;
    match picture.pixels.as_ref().and_then(|image| encode(image, picture.exact)) {
        Some((format, bytes)) => write!(
            f,
            "<image {sides} preserveAspectRatio=\"none\" href=\"data:image/{format};base64,{}\"/>",
            Base64Display::new(&bytes, &STANDARD)
        )?,
        None => write!(f, "<rect class=\"paper\" {sides}/>")?,
    }
    if let Some(crop) = picture.crop {
        let [x, y, w, h] = place(crop);
        let (outer, inner) =
            (format!("M0 0H{width}V{height}H0Z"), format!("M{x:.2} {y:.2}h{w:.2}v{h:.2}h-{w:.2}Z"));
        write!(f, "<path class=\"cut\" d=\"{outer}{inner}\"/>")?;
        rect(f, "crop", crop)?;
        f.write_str("</rect>")?;
    }
    if let Some(Size { height: rows, width: columns }) = picture.grid {
        f.write_str("<path class=\"tiles\" d=\"")?;
        (1..rows).try_for_each(|row| write!(f, "M0 {}H{width}", row * height / rows))?;
        (1..columns)
            .try_for_each(|column| write!(f, "M{} 0V{height}", column * width / columns))?;
        f.write_str("\"/>")?;
    }
    for word in &picture.words {
        let ([x, y, w, h], text) = (place(word.frame), Escaped(&word.text));
        if picture.pixels.is_none() {
            write!(
                f,
                "<text x=\"{x:.2}\" y=\"{:.2}\" font-size=\"{:.2}\" textLength=\"{w:.2}\" \
                 lengthAdjust=\"spacingAndGlyphs\">{text}</text>",
                y + 0.8 * h,
                0.9 * h
            )?;
        }
        rect(f, &format!("word {}", class(word.mark)), word.frame)?;
        write!(f, "<title>{text}</title></rect>")?;
    }
    f.write_str("</svg>")
}

/// An RGB image as a PNG file if it must be exact, else as a JPEG file, which is a tenth the size.
fn encode(image: &Image, exact: bool) -> Option<(&'static str, Vec<u8>)> {
    let (Size { height, width }, mut bytes) = (image.size(), Vec::new());
    let (height, width) = (u16::try_from(height).ok()?, u16::try_from(width).ok()?);
    if !exact {
        let encoder = jpeg_encoder::Encoder::new(&mut bytes, 90);
        encoder.encode(image.pixels(), width, height, jpeg_encoder::ColorType::Rgb).ok()?;
        return Some(("jpeg", bytes));
    }
    let mut encoder = png::Encoder::new(&mut bytes, width.into(), height.into());
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header().ok()?;
    writer.write_image_data(image.pixels()).and_then(|()| writer.finish()).ok()?;
    Some(("png", bytes))
}
