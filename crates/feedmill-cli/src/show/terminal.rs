//! Writes a view as text. Every piece of text goes through [`span`], which escapes it.

use feedmill_core::wording::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::mosaic;
use super::view::{Figure, History, Mark, Picture, RowView, SHORT, TokenView, View};

/// Where the text goes.
#[derive(Clone, Copy)]
pub struct Screen {
    /// The columns in a line.
    pub width: usize,
    /// Whether it shows colours. Pictures need them.
    pub color: bool,
    /// Whether each row's steps are written too.
    pub steps: bool,
}

const PLAIN: &str = "";
const BOLD: &str = "1";
const FAINT: &str = "38;5;244";
const ORIGINAL: &str = "38;5;16;48;5;224";

/// Two shades for each document, which its tokens take in turn. They read on black and on white.
const PARTS: [[&str; 2]; 4] = [
    ["38;5;33", "38;5;68"],
    ["38;5;35", "38;5;65"],
    ["38;5;135", "38;5;97"],
    ["38;5;37", "38;5;66"],
];
const TAGS: [&str; 4] =
    ["38;5;231;48;5;26", "38;5;231;48;5;29", "38;5;231;48;5;92", "38;5;231;48;5;30"];

fn style(mark: Mark) -> &'static str {
    match mark {
        Mark::Plain => PLAIN,
        Mark::Masked => "38;5;231;48;5;161",
        Mark::Replaced => "38;5;231;48;5;130",
        Mark::Kept => "1;4;38;5;172",
        Mark::Sentinel => "38;5;231;48;5;127",
        Mark::Target => "38;5;170",
        Mark::NoLoss => "4;38;5;244",
        Mark::Covered => "38;5;16;48;5;220",
        Mark::Image => "38;5;231;48;5;30",
        Mark::Unknown => "38;5;196",
        Mark::Special | Mark::Padding => FAINT,
    }
}

/// Text that is safe to print, and its style.
type Styled = (String, &'static str);

struct Printer {
    screen: Screen,
    out: String,
}

impl View {
    /// The view as lines of text. Without colours, brackets tell what those would.
    pub fn text(&self, screen: Screen) -> String {
        let screen = Screen { width: screen.width.max(40), ..screen };
        let mut printer = Printer { screen, out: String::new() };
        let facts = format!("  {}", self.facts.join(" · "));
        printer.words(0, &[(&self.title, BOLD), (&facts, FAINT)]);
        printer.words(0, &[(&self.recipe, PLAIN)]);
        let fields: Vec<_> =
            self.fields.iter().map(|(name, kind)| format!("{name}: {kind}")).collect();
        printer.words(0, &[(&fields.join(", "), FAINT)]);
        let legend = self.legend().into_iter().filter_map(|mark| match screen.color {
            true => Some((mark.meaning().into(), style(mark))),
            false => bracket(mark, "token", Some("original"))
                .map(|sample| (format!("{sample} {}", mark.meaning()), PLAIN)),
        });
        printer.wrap(0, legend.map(|entry| vec![span("  ", PLAIN), entry]).collect());
        printer.figures(0, &self.shared);
        self.rows.iter().for_each(|row| printer.row(row));
        printer.out
    }
}

/// How a token is told from the others where there is no colour, if it needs to be.
fn bracket(mark: Mark, text: &str, original: Option<&str>) -> Option<String> {
    Some(match (mark, original) {
        (Mark::Masked | Mark::Sentinel, Some(original)) => format!("⟦{text}→{original}⟧"),
        (Mark::Replaced, Some(original)) => format!("⟦{text}≠{original}⟧"),
        (Mark::Kept, _) => format!("⟦{text}⟧"),
        (Mark::Image, _) => format!("[{text}]"),
        (Mark::Covered, _) => format!("░{text}"),
        _ => return None,
    })
}

fn span(text: &str, style: &'static str) -> Styled {
    (printable(&text.replace('\n', "↵")).into_owned(), style)
}

impl Printer {
    fn paint(&mut self, text: &str, style: &str) {
        match self.screen.color && !style.is_empty() && !text.is_empty() {
            true => self.out += &format!("\x1b[{style}m{text}\x1b[0m"),
            false => self.out += text,
        }
    }

    /// Writes groups of spans, and breaks the line between two groups or within a long one.
    fn wrap(&mut self, indent: usize, groups: Vec<Vec<Styled>>) {
        let (room, mut used) = (self.screen.width.saturating_sub(indent).max(20), None);
        for group in groups {
            let width: usize = group.iter().map(|(text, _)| text.width()).sum();
            if used.is_some_and(|used| used + width > room) && width <= room {
                self.out.push('\n');
                used = None;
            }
            for (text, style) in &group {
                let mut rest = &**text;
                loop {
                    rest = if used.is_none() { rest.trim_start_matches(' ') } else { rest };
                    if rest.is_empty() {
                        break;
                    }
                    let mut at = used.unwrap_or_else(|| {
                        self.out += &" ".repeat(indent);
                        0
                    });
                    let overflows = |&(_, c): &(usize, char)| {
                        at += c.width().unwrap_or(0);
                        at > room
                    };
                    let end = rest.char_indices().find(overflows).map(|(end, _)| end);
                    let (fitting, after) = rest.split_at(end.unwrap_or(rest.len()));
                    self.paint(fitting, style);
                    (rest, used) = (after, end.is_none().then_some(at));
                    self.out += if end.is_some() { "\n" } else { "" };
                }
            }
        }
        self.out += if used.is_some() { "\n" } else { "" };
    }

    /// Writes texts one after the other, and breaks the line at a space.
    fn words(&mut self, indent: usize, texts: &[(&str, &'static str)]) {
        let mut groups = Vec::new();
        for &(text, style) in texts {
            let starts = text.match_indices(' ').map(|(at, _)| at).filter(|&at| at > 0);
            let bounds: Vec<_> = [0].into_iter().chain(starts).chain([text.len()]).collect();
            groups.extend(bounds.windows(2).map(|at| vec![span(&text[at[0]..at[1]], style)]));
        }
        self.wrap(indent, groups);
    }

    /// Writes a name, and a faint note after it.
    fn label(&mut self, indent: usize, name: &str, note: &str) {
        self.words(indent, &[(name, PLAIN), (&format!("  {note}"), FAINT)]);
    }

    fn tag(&self, name: &str, part: usize) -> Styled {
        let text =
            if self.screen.color { format!("\u{a0}{name}\u{a0}") } else { format!("{name}▸") };
        span(&text, TAGS[part % TAGS.len()])
    }

    fn row(&mut self, row: &RowView) {
        self.out.push('\n');
        let mut head = vec![vec![span(&row.title, BOLD)]];
        for badge in &row.badges {
            let style = if badge.altered { "38;5;172" } else { "38;5;35" };
            let (text, field) = (format!("  {}", badge.text), format!(" ({})", badge.field));
            head.push(vec![span(&text, style), span(&field, FAINT)]);
        }
        for (at, origin) in row.origins.iter().enumerate() {
            let tag = origin.tag.iter().flat_map(|tag| [self.tag(tag, at), span(" ", PLAIN)]);
            let spans = [span("  ", PLAIN)].into_iter().chain(tag);
            head.push(spans.chain([span(&origin.place, FAINT)]).collect());
        }
        self.wrap(0, head);
        self.figures(2, &row.figures);
        if self.screen.steps {
            self.words(2, &[("Step by step", BOLD)]);
            self.history(2, &row.history);
        }
    }

    fn history(&mut self, indent: usize, history: &History) {
        for (place, joined) in &history.joined {
            self.words(indent, &[("From ", PLAIN), (place, FAINT)]);
            self.history(indent + 2, joined);
        }
        if history.more > 0 {
            self.words(indent, &[(&format!("and {} more", history.more), FAINT)]);
        }
        for step in &history.steps {
            let effect = format!("  {}", step.effect);
            self.words(indent, &[("| ", FAINT), (&step.text, BOLD), (&effect, FAINT)]);
            self.figures(indent + 2, &step.figures);
        }
    }

    fn figures(&mut self, indent: usize, figures: &[Figure]) {
        for figure in figures {
            match figure {
                Figure::Pictures(pictures) => self.pictures(indent, pictures),
                Figure::Tokens { name, note, tokens } => {
                    self.label(indent, name, note);
                    self.tokens(indent + 2, tokens);
                }
                Figure::Value { name, text, .. } if text.len() < SHORT => {
                    self.words(indent, &[(name, PLAIN), (&format!("  {text}"), PARTS[0][0])]);
                }
                Figure::Value { name, note, text, .. } => {
                    self.label(indent, name, note);
                    self.words(indent + 2, &[(text, PARTS[0][0])]);
                }
            }
        }
    }

    fn tokens(&mut self, indent: usize, tokens: &[TokenView]) {
        let mut words: Vec<Vec<Styled>> = vec![Vec::new()];
        for (at, token) in tokens.iter().enumerate() {
            let (space, text) = token.spaced();
            let mut spans = vec![span(space, PLAIN)];
            if let Some(heading) = &token.heading {
                let space = span(" ", PLAIN);
                spans = vec![space.clone(), self.tag(heading, token.part), space];
            }
            let mark = if token.covered { Mark::Covered } else { token.mark };
            let is_cut = |at: usize| {
                let pair = at.checked_sub(1).and_then(|before| tokens.get(before..=at));
                pair.is_none_or(|pair| pair[0].mark != pair[1].mark || pair[1].heading.is_some())
            };
            // One pair of brackets goes around a whole run without loss.
            let end = |at: usize, end| if is_cut(at) { end } else { "" };
            let in_run =
                (mark == Mark::NoLoss).then(|| [end(at, "⟨"), text, end(at + 1, "⟩")].concat());
            match in_run.or_else(|| bracket(mark, text, token.original())) {
                Some(text) if !self.screen.color => spans.push(span(&text, PLAIN)),
                _ if mark == Mark::Plain => {
                    spans.push(span(text, PARTS[token.part % PARTS.len()][at % 2]));
                }
                _ => {
                    spans.push(span(text, style(mark)));
                    spans.extend(token.original().map(|original| match self.screen.color {
                        true => span(original, ORIGINAL),
                        false => span(&format!("→{original}"), PLAIN),
                    }));
                }
            }
            match words.last_mut() {
                Some(word) if spans[0].0.is_empty() => word.extend(spans),
                _ => words.push(spans),
            }
            if let Some(picture) = &token.picture {
                self.wrap(indent, std::mem::replace(&mut words, vec![Vec::new()]));
                self.pictures(indent + 2, std::slice::from_ref(picture));
            }
        }
        self.wrap(indent, words);
    }

    fn pictures(&mut self, indent: usize, pictures: &[Picture]) {
        let true_colour =
            std::env::var("COLORTERM").is_ok_and(|v| v == "truecolor" || v == "24bit");
        let columns = (self.screen.width.saturating_sub(indent) / 2).max(12) - 2;
        for pair in pictures.chunks(2) {
            let shown = pair.iter().filter(|_| self.screen.color);
            let drawn: Vec<_> = shown.map(|one| mosaic::draw(one, columns, true_colour)).collect();
            for at in 0..drawn.iter().map(|(lines, _)| lines.len()).max().unwrap_or(0) {
                let part = |(lines, width): &(Vec<String>, usize)| {
                    lines.get(at).cloned().unwrap_or_else(|| " ".repeat(*width))
                };
                let line = drawn.iter().map(part).collect::<Vec<_>>().join("  ");
                self.out += &format!("{:indent$}{}\n", "", line.trim_end());
            }
            for picture in pair {
                self.label(indent, &picture.name, &picture.note);
            }
        }
    }
}
