//! A loader's state. The input is a list of edits to a real one, since random text is never a state.

use std::sync::LazyLock;

use feedmill::{ErrorKind, Geometry, Loader, Options, Pipeline};
use serde_json::{Value, json};

use crate::files::store;

const RECORDS: i64 = 40;

fn options(lanes: Option<usize>) -> Options {
    let geometry = Some(Geometry {
        block: 30,
        window: 120,
        group: 50,
        streams: [2, 2],
        mends_rows: true,
        strata: 2,
        least_share: [0, 0],
    });
    Options { threads: Some(1), lanes, geometry, ..Options::default() }
}

/// Pipelines over each layout of source, each with a state from the middle of its run.
static SAVED: LazyLock<Vec<(Pipeline, Value)>> = LazyLock::new(|| {
    let each = |line: fn(i64) -> String| (0..RECORDS).map(line).collect::<String>();
    let lines = store("a.jsonl", each(|id| format!("{{\"id\": {id}}}\n")).as_bytes()).path;
    let rows = store("a.csv", format!("id\n{}", each(|id| format!("{id}\n"))).as_bytes()).path;
    let save = |recipe: String| {
        let pipeline = Pipeline::parse(&recipe).unwrap();
        let mut loader = Loader::new(&pipeline, options(Some(2))).unwrap();
        loader.advance(3).unwrap();
        (pipeline, loader.state())
    };
    let recipes = [
        format!("read({lines:?}) | shuffle | repeat(2) | skip(2) | take(50) | batch(3)"),
        format!("read({rows:?}) | shuffle | repeat | batch(3) | take(9)"),
        format!("read({lines:?}) | where('id', '>', 3) | batch(4, remainder='pad')"),
        format!("read({lines:?}) | cache | shuffle | batch(4, remainder='drop')"),
        format!("mix(read({lines:?}) | shuffle, read({rows:?}), weights=[1, 2]) | batch(3)"),
    ];
    recipes.into_iter().map(save).collect()
});

/// Adds the JSON pointer of `value`, and of all that it holds.
fn pointers(value: &Value, own: String, all: &mut Vec<String>) {
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, format!("{own}/{at}"), all);
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        pointers(item, format!("{own}/{key}"), all);
    }
    all.push(own);
}

fn edit(value: &mut Value, how: u8, amount: u8) {
    let number = value.as_u64().unwrap_or(0);
    match (how % 6, value) {
        (0, Value::Array(items)) => items.extend(items.get(usize::from(amount % 4)).cloned()),
        (1, Value::Array(items)) => items.truncate(usize::from(amount % 4)),
        (2, Value::Array(items)) => items.reverse(),
        (_, Value::Bool(flag)) => *flag = !*flag,
        (0, value) => *value = json!(amount),
        (1, value) => *value = json!(number.wrapping_add_signed(amount.cast_signed().into())),
        (2, value) => *value = json!(1u64 << (amount % 64)),
        (3, value) => *value = json!(u64::MAX >> (amount % 64)),
        (4, value) => *value = json!(format!("{amount:x}")),
        (_, value) => *value = Value::Null,
    }
}

/// A state is refused as one, or gives the files' records.
pub fn resume(input: &[u8]) {
    let [which, flags, edits @ ..] = input else { return };
    let (pipeline, state) = &SAVED[usize::from(*which) % SAVED.len()];
    let mut state = state.clone();
    // Version 1 has no checksum, which would refuse every edit.
    state["version"] = json!(1);
    state["checksum"] = Value::Null;
    for &[place, how, amount] in edits.as_chunks().0.iter().take(6) {
        let mut all = Vec::new();
        pointers(&state, String::new(), &mut all);
        let value = state.pointer_mut(&all[usize::from(place) % all.len()]);
        value.into_iter().for_each(|value| edit(value, how, amount));
    }
    let lanes = [None, Some(1), Some(2), Some(3)][usize::from(flags % 4)];
    let mut loader = Loader::new(pipeline, options(lanes)).unwrap();
    let run = loader.load_state(&state, flags & 4 == 0).and_then(|()| {
        for batch in loader.by_ref().take(12) {
            let batch = batch?;
            let Some(feedmill::Value::Array(ids)) = batch.get("id") else { panic!("{batch:?}") };
            let feedmill::Data::I64(ids) = ids.data() else { panic!("{batch:?}") };
            assert!(ids.iter().all(|id| (0..RECORDS).contains(id)), "{state}");
        }
        Ok(())
    });
    assert!(run.as_ref().err().is_none_or(|e| e.kind() == ErrorKind::State), "{run:?} {state}");
    assert!(loader.state().is_object());
}
