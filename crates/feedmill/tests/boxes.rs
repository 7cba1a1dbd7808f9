//! TensorFlow's own draws, from the vectors, give TensorFlow's crop boxes.

use feedmill_image::{InceptionBox, RandomSource, Rect, Size};
use serde_json::Value;

struct Replay<'a>(std::slice::Iter<'a, Value>);

fn number(value: &Value) -> usize {
    value.as_u64().expect("a whole number") as usize
}

impl RandomSource for Replay<'_> {
    fn uniform(&mut self) -> f32 {
        self.0.next().and_then(|draw| draw["uniform"].as_f64()).expect("a uniform draw") as f32
    }

    fn index(&mut self, n: usize) -> usize {
        let draw = self.0.next().expect("one more draw");
        assert_eq!(draw["below"], n);
        number(&draw["value"])
    }
}

#[test]
fn the_references_draws_give_the_references_boxes() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vectors/prefix-lm.json");
    let vectors: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let calls = vectors["calls"].as_array().unwrap().iter();
    let cases: Vec<_> = calls.filter(|case| case["call"] == "inception_crop_box").collect();
    assert_eq!(cases.len(), 8);
    for case in cases {
        let (args, result) = (&case["args"], &case["result"]);
        let size = |of: &Value| Size::new(number(&of["height"]), number(&of["width"]));
        let area = ["area_min", "area_max"].map(|name| (number(&args[name]) as f64 / 100.0) as f32);
        let mut draws = Replay(case["draws"].as_array().unwrap().iter());
        let found = InceptionBox { area, ratio: [0.75, 1.33] }.draw(size(args), &mut draws);
        assert_eq!(found, Rect::new(number(&result["y"]), number(&result["x"]), size(result)));
        assert_eq!(draws.0.len(), 0);
    }
}
