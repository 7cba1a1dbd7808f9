//! Draws one row: its fields, what its labels mean, and the steps that made it.

use feedmill::op::source::CLASS_FIELD;
use feedmill::trace::{self, Trace};
use feedmill::{Place, Value};
use feedmill_core::sequences::IMAGE_SPANS;
use feedmill_storage::hide_secrets;

use super::lineage::{FieldState, Snapshot, Vocabularies};
use super::pixels::Pixels;
use super::tokens::{PAIR_LABELS, PER_TOKEN, ROW_TOKENS, STEP_TOKENS};
use super::view::{Badge, Figure, History, RowOrigin, RowView, StepView};
use super::{pages, pictures, tokens, values};

/// The most records of a row whose own steps are drawn.
const MOST_JOINED: usize = 8;

/// The fields of which a row has one, with what 0 and 1 mean.
const LABELS: [(&str, [&str; 2]); 3] = [
    (PAIR_LABELS[0], ["B follows A", "B is from another document"]),
    (PAIR_LABELS[1], ["in order", "swapped"]),
    ("image_mask_label", ["its own image", "another document's image"]),
];

/// Draws a row of `trace`. Its number counts from `first`. `classes` are those of the source.
pub(super) fn draw(
    row: &trace::TracedRow,
    trace: &Trace,
    first: u64,
    classes: &[String],
    loaded: &mut Vocabularies,
) -> RowView {
    let last = row.last.as_deref().map(|step| Snapshot::of(step, loaded));
    let steps = ["batch"].into_iter().chain(trace.after.iter().map(String::as_str));
    let text = steps.collect::<Vec<_>>().join(" | ");
    let (noun, snapshot) = match (trace.size, last) {
        (None, Some(last)) => ("Record", last),
        (None, None) => ("Record", Snapshot::of_row("record", &row.record, None)),
        (Some(_), last) => ("Row", Snapshot::of_row(&text, &row.record, last)),
    };
    let mut history = history(&snapshot);
    if let (Some(step), Some(_)) = (history.steps.last_mut(), trace.size) {
        let raw = |field: &FieldState| {
            let most = if Pixels::of(field.value).is_some() { values::BRIEF } else { values::FULL };
            values::draw(field.name.clone(), field.value, most)
        };
        step.effect = "the row's numbers".into();
        step.figures = snapshot.fields.iter().map(raw).collect();
    }
    let title = format!("{noun} {}", first.saturating_add(row.index as u64));
    let origins = origins(row, &snapshot);
    // A pair's two rows lie apart in its batch, so it is drawn as it went in.
    let is_pair = trace.after.iter().any(|step| step.starts_with("stack_pairs"));
    let drawn = snapshot.before.first().filter(|_| is_pair).unwrap_or(&snapshot);
    let badges: Vec<_> = badges(&snapshot).into_iter().chain(class(&snapshot, classes)).collect();
    RowView { title, origins, figures: figures(drawn, &badges), badges, history }
}

fn place(place: &Place) -> String {
    let path = hide_secrets(&place.path.to_string_lossy());
    Place { path: path.into(), ..*place }.to_string()
}

fn origins(traced: &trace::TracedRow, row: &Snapshot) -> Vec<RowOrigin> {
    let places = &traced.origins;
    let has = |name: &str| row.field(name).is_some();
    let tag = |at: usize| match places.len() {
        1 => None,
        2 if PAIR_LABELS.into_iter().any(has) => Some(["A", "B"][at].into()),
        2 if has("image_mask_label") => Some(["text", "image"][at].into()),
        _ => Some((at + 1).to_string()),
    };
    let name = |at: usize| {
        traced.source_names[at].as_ref().map_or(String::new(), |name| format!("{name}: "))
    };
    let origin = |(at, one)| RowOrigin { tag: tag(at), place: name(at) + &place(one) };
    places.iter().enumerate().map(origin).collect()
}

fn badges(row: &Snapshot) -> Vec<Badge> {
    let label = |(name, meanings): (&str, [&str; 2])| {
        let [value @ (0 | 1)] = row.integers(name)?[..] else { return None };
        let text = match name == "image_mask_label" && value == 1 && pages::is_blank(row) {
            true => "image dropped",
            false => meanings[value as usize],
        };
        Some(Badge { text: text.into(), field: format!("{name} {value}"), altered: value == 1 })
    };
    let filler = (row.integers("_mask") == Some(vec![0])).then(|| Badge {
        text: "filler, with no loss".into(),
        field: "_mask False".into(),
        altered: true,
    });
    filler.into_iter().chain(LABELS.into_iter().filter_map(label)).collect()
}

/// The name of the row's class, or of those that its vector has more of than the others.
fn class(row: &Snapshot, classes: &[String]) -> Option<Badge> {
    /// A vector that favours more classes than this is left to its numbers.
    const MOST: usize = 4;
    // A label that no longer agrees with the source's has been numbered in another way.
    let [read] = row.ancestry().last()?.integers(CLASS_FIELD)?[..] else { return None };
    let (own, name) = (read as usize, classes.get(read as usize)?);
    let field = row.field("labels").or(row.field(CLASS_FIELD))?;
    if row.integers(&field.name) == Some(vec![read]) {
        let field = format!("{} {read}", field.name);
        return Some(Badge { text: name.clone(), field, altered: false });
    }
    let Value::Array(vector) = field.value else { return None };
    let shares = vector.items::<f32>().filter(|shares| shares.len() >= classes.len())?;
    // Of two classes, both may be in the mixture.
    let least = shares.iter().copied().reduce(f32::min).filter(|_| shares.len() > 2).unwrap_or(0.0);
    let mut favoured: Vec<_> = (0..shares.len()).filter(|&at| shares[at] > least).collect();
    favoured.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    let share = |&at: &usize| Some(format!("{} {:.0}%", classes.get(at)?, 100.0 * shares[at]));
    let text = favoured.iter().map(share).collect::<Option<Vec<_>>>()?.join(", ");
    let (field, altered) = (format!("from {}", field.name), favoured.len() > 1);
    (favoured.contains(&own) && favoured.len() <= MOST).then_some(Badge { text, field, altered })
}

/// A finished row: its pictures, then its tokens, then each field that those do not stand for.
fn figures(row: &Snapshot, badges: &[Badge]) -> Vec<Figure> {
    let page = pages::draw(row);
    let is_page = page.is_some();
    let length = row.integers("input_ids").map(|ids| ids.len());
    let is_drawn_elsewhere = |FieldState { name, .. }: &&FieldState| {
        // Of a mask, only padding on the right is drawn.
        let is_mask = ["attention_mask", "mask"].contains(&&**name);
        let fits = |items: Vec<i64>| {
            Some(items.len()) == length && (!is_mask || items.is_sorted_by(|a, b| a >= b))
        };
        PER_TOKEN.contains(&&**name) && row.integers(name).is_some_and(fits)
            || is_page && pages::FIELDS.contains(&&**name)
            || badges.iter().any(|badge| badge.field.split(' ').next() == Some(name))
            || name == "_mask"
            || *name == IMAGE_SPANS
    };
    let (mut images, mut lines, mut others) = (page.unwrap_or_default(), Vec::new(), Vec::new());
    let mut pictured = Vec::new();
    for field in row.fields.iter().filter(|field| !is_drawn_elsewhere(field)) {
        let own = pictures::of_field(field, pictures::IN_ROW, Pixels::of(field.value).is_some());
        if !own.is_empty() {
            pictured.push((field, own));
        } else if let Some(drawn) = tokens::draw(row, field, ROW_TOKENS) {
            lines.extend(drawn);
        } else {
            let most = if field.value.is_numeric() { values::BRIEF } else { values::LONG };
            others.push(values::draw(field.name.clone(), field.value, most));
        }
    }
    images.extend(pictures::beside_sources(pictured));
    if images.is_empty() {
        images = pictures::last_seen(row);
    }
    let images = (!images.is_empty()).then_some(Figure::Pictures(images));
    images.into_iter().chain(lines).chain(others).collect()
}

fn history(snapshot: &Snapshot) -> History {
    let mut history = match &snapshot.before[..] {
        [only] => history(only),
        all => {
            let joined = |one: &Snapshot| {
                let origin = one.ancestry().find_map(|snapshot| snapshot.place);
                (origin.map(place).unwrap_or_default(), history(one))
            };
            let joined = all.iter().take(MOST_JOINED).map(joined).collect();
            History { joined, more: all.len().saturating_sub(MOST_JOINED), steps: vec![] }
        }
    };
    history.steps.push(step(snapshot));
    history
}

/// What one step changed.
fn step(snapshot: &Snapshot) -> StepView {
    let changed = || snapshot.fields.iter().filter(|field| field.changed);
    let earlier = snapshot.before.iter().take(1).flat_map(|before| &before.fields);
    let dropped = earlier.filter(|old| snapshot.field(&old.name).is_none());
    let list = |verb: &str, fields: Vec<&FieldState>| {
        let names: Vec<_> = fields.iter().map(|field| &*field.name).collect();
        (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")))
    };
    let verb = if snapshot.before.is_empty() { "gives" } else { "sets" };
    let effects = [list(verb, changed().collect()), list("drops", dropped.collect())];
    let effect = effects.into_iter().flatten().collect::<Vec<_>>().join("; ");

    let (mut images, mut figures) = (Vec::new(), Vec::new());
    let relabelled = changed().any(|field| field.name == "labels");
    for field in snapshot.fields.iter().filter(|_| snapshot.op() != "cast") {
        // Labels are drawn on the ids that they go with.
        if !(field.changed || relabelled && field.name == "input_ids") {
            continue;
        }
        let own = pictures::of_field(field, pictures::IN_STEP, false);
        match tokens::draw(snapshot, field, STEP_TOKENS) {
            _ if !own.is_empty() => images.extend(own),
            Some(lines) => figures.extend(lines),
            None => figures.push(values::draw(field.name.clone(), field.value, values::BRIEF)),
        }
    }
    let images = (!images.is_empty()).then_some(Figure::Pictures(images));
    StepView {
        text: feedmill::op::without_secrets(snapshot.text),
        effect: if effect.is_empty() { "changes nothing".into() } else { effect },
        figures: images.into_iter().chain(figures).collect(),
    }
}
