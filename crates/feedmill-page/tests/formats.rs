//! The parsers, against a plain reading with `serde_json` and on damaged input.

use feedmill_page::boxes::{Bounds, repair};
use feedmill_page::{OcrFormat, Page};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

type Word = (String, [f64; 4]);

const HOCR: &str = "<html><head><meta name=ocr-system></head><body>\
    <div class='ocr_page' title='image \"a;b.png\"; bbox 0 0 200 100'><p>\
    <span class='ocr_line' title='bbox 0 0 90 10'><br>\
    <span class='ocrx_word' title='bbox 2 1 40 10; x_wconf 9'><em>R&amp;D</em></span> \
    <span class='ocrx_word' title='bbox 50 1 90 10'> </span></span>\
    <span class='ocr_caption' title='bbox 0 20 100 30'>caf&#233; bar</span></div></body></html>";

const ALTO: &str = "<a:alto xmlns:a='x'><a:fileName>a;b.png</a:fileName>\
    <a:Page WIDTH='200' HEIGHT='100'><a:TextLine>\
    <a:String CONTENT='R&amp;' HPOS='2' VPOS='1' WIDTH='38.0' HEIGHT='9'/><a:HYP CONTENT='D'/>\
    </a:TextLine><a:TextLine><a:String CONTENT='caf&#233;' HPOS='0' VPOS='20' WIDTH='100' HEIGHT='10'/>\
    <a:String CONTENT='bar' HPOS='0' VPOS='20' WIDTH='100' HEIGHT='10'/></a:TextLine></a:Page></a:alto>";

const TSV: &str = "level\tpage_num\tblock_num\tpar_num\tline_num\tword_num\tleft\ttop\twidth\theight\tconf\ttext\r\n\
    1\t1\t0\t0\t0\t0\t0\t0\t200\t100\t-1\t\r\n\
    5\t1\t1\t1\t1\t1\t2\t1\t38\t9\t90\tR&D\r\n\
    5\t1\t2\t1\t1\t1\t0\t20\t100\t10\t90\tcafé\r\n\
    5\t1\t2\t1\t1\t2\t0\t20\t100\t10\t90\tbar\r\n";

const SAMPLES: [(OcrFormat, &str); 3] =
    [(OcrFormat::Hocr, HOCR), (OcrFormat::Alto, ALTO), (OcrFormat::Tesseract, TSV)];

fn textract(text: &str) -> feedmill_core::Result<Vec<Page>> {
    OcrFormat::Textract.parse(&[text.as_bytes()])
}

/// The blocks of a document, with decoys that hold brackets, quotes and the words' own text.
fn blocks(pages: &[Vec<Vec<Word>>], reversed: bool) -> Vec<Value> {
    let mut blocks = Vec::new();
    for (p, lines) in pages.iter().enumerate() {
        let line_ids: Vec<_> = (0..lines.len()).map(|l| format!("{p}-{l}")).collect();
        let related = |ids| json!([{"Type": "VALUE", "Ids": ["]"]}, {"Type": "CHILD", "Ids": ids}]);
        blocks.push(json!({"BlockType": "PAGE", "Id": "p", "Relationships": related(line_ids)}));
        let mut words = Vec::new();
        for (l, line) in lines.iter().enumerate() {
            let mut ids: Vec<_> = (0..line.len()).map(|w| format!("{p}-{l}-{w}")).collect();
            for (id, (text, [left, top, width, height])) in ids.iter().zip(line) {
                let bounds = json!({"Left": left, "Top": top, "Width": width, "Height": height});
                let geometry = json!({"BoundingBox": bounds, "Polygon": [{"X": text}, [top]]});
                words.push(json!({"BlockType": "WORD", "Id": id, "Text": text, "Page": null,
                    "Confidence": 1e21, "Geometry": geometry}));
                words.push(json!({"BlockType": "CELL", "Id": "cell", "Text": text, "Q": geometry}));
            }
            ids.extend((l == 2 && !ids.is_empty()).then(|| "cell".into()));
            let id = format!("{p}-{l}");
            blocks.push(json!({"BlockType": "LINE", "Id": id, "Relationships": related(ids)}));
        }
        if reversed {
            words.reverse();
        }
        blocks.extend(words);
    }
    blocks
}

fn expected(lines: &[Vec<Word>]) -> Vec<(&str, Bounds, i32)> {
    let mut words = Vec::new();
    for (number, line) in (0..).zip(lines) {
        for (text, [left, top, width, height]) in line {
            let mut bounds = [*left, *top, left + width, top + height].map(|at| (at * 1e3) as i32);
            repair(&mut bounds);
            words.push((text.as_str(), bounds, number));
        }
    }
    words
}

fn contents(page: &Page) -> Vec<(&str, Bounds, i32)> {
    page.words().zip(&page.boxes).zip(&page.lines).map(|((w, b), l)| (w, *b, *l)).collect()
}

fn documents() -> impl Strategy<Value = Vec<Vec<Vec<Word>>>> {
    // Many lie a hair from a line of the grid, where the eight decimals of the fast path fall short.
    let near =
        (0..600, -30..30).prop_map(|(line, off)| f64::from(line) / 1e3 + f64::from(off) / 1e9);
    let nearer = (1..600, -2..3i64).prop_map(|(n, off)| {
        f64::from_bits((f64::from(n) / 1e3).to_bits().wrapping_add_signed(off))
    });
    let number = prop_oneof![-0.01..1.0, 0.0..1e-6, near, nearer];
    let word = ("[\\]\\[{}\"\\\\,:a \\n\u{e9}\u{1f600}]{0,40}", prop::array::uniform4(number));
    use prop::collection::vec;
    vec(vec(vec(word, 0..7), 0..4), 1..4)
}

#[test]
fn the_text_formats_give_the_same_page() {
    for (format, text) in SAMPLES {
        assert_eq!(OcrFormat::detect(text.as_bytes()), Some(format));
        let [page] = &format.parse(&[text.as_bytes()]).unwrap()[..] else { panic!("{format:?}") };
        let lower = [0, 200, 500, 300];
        let words = [("R&D", [10, 10, 200, 100], 0), ("café", lower, 1), ("bar", lower, 1)];
        assert_eq!(contents(page), words, "{format:?}");
        assert_eq!(page.image.as_deref(), (format != OcrFormat::Tesseract).then_some("a;b.png"));
    }
}

#[test]
fn a_size_with_a_point_between_its_thousands_is_refused() {
    let error = OcrFormat::Tesseract.parse(&[TSV.replace("200", "1.121").as_bytes()]).unwrap_err();
    assert_eq!(error.cause(), "`width` is \"1.121\", which is no whole number, at line 2");
}

#[test]
fn escapes_and_lone_surrogates_are_read() {
    let text = json!({"Blocks": blocks(&[vec![vec![("WORD!".into(), [0.0; 4])]]], false)});
    let pages =
        textract(&text.to_string().replace("WORD!", r"\u00e9\/\ud83d\ude00\ud83d")).unwrap();
    assert!(pages[0].words().eq(["é/😀\u{fffd}"]));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_shape_of_a_response_gives_its_pages(
        pages in documents(),
        reversed: bool,
        size in 1..30usize,
    ) {
        let blocks = blocks(&pages, reversed);
        let whole = json!({"DocumentMetadata": {"Pages": pages.len()}, "Blocks": blocks});
        let parts: Vec<_> = blocks.chunks(size).map(|part| json!({"Blocks": part, "NextToken": "t"})).collect();
        for text in [
            whole.to_string(),
            format!("\u{feff}{whole:#}\r\n"),
            json!(parts).to_string(),
            parts.iter().map(|part| format!("{part}\n")).collect(),
            json!(blocks).to_string(),
            json!({"ExpenseDocuments": [{"SummaryFields": [], "Blocks": blocks}]}).to_string(),
        ] {
            prop_assert_eq!(OcrFormat::detect(text.as_bytes()), Some(OcrFormat::Textract));
            let found = textract(&text).unwrap();
            prop_assert_eq!(
                found.iter().map(contents).collect::<Vec<_>>(),
                pages.iter().map(|lines| expected(lines)).collect::<Vec<_>>()
            );
        }
    }

    /// In a list of blocks each is read by its keys, and under `Blocks` as a copy of an earlier one.
    #[test]
    fn a_damaged_block_fares_the_same_after_others_of_its_shape(
        pages in documents(),
        indented: bool,
        damage in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 40),
    ) {
        let blocks = json!(blocks(&pages, false));
        let list = if indented { format!("{blocks:#}") } else { blocks.to_string() };
        for (at, byte) in damage {
            let mut list = list.clone().into_bytes();
            let at = at.index(list.len());
            list[at] = *byte.get(b"\"\\{}[],:07e-.n \xff");
            let wrapped = [br#"{"Blocks":"#, &list[..], b"}"].concat();
            // The second response makes both check each page's children.
            let other = br#"{"Blocks": []}"#;
            let [by_keys, by_shape] = [&list, &wrapped].map(|text| OcrFormat::Textract.parse(&[text, other]));
            if let (Ok(by_keys), Ok(by_shape)) = (&by_keys, &by_shape) {
                prop_assert_eq!(by_keys, by_shape);
            }
            prop_assert!(by_keys.is_ok() || by_shape.is_err(), "{}", String::from_utf8_lossy(&list));
        }
    }

    #[test]
    fn a_lost_part_loses_no_word_silently(pages in documents(), size in 1..9usize, lost: prop::sample::Index) {
        let part = |part| json!({"DocumentMetadata": {"Pages": pages.len()}, "Blocks": part, "NextToken": "t"});
        let blocks = blocks(&pages, false);
        let mut parts: Vec<_> = blocks.chunks(size).map(part).collect();
        parts.last_mut().unwrap()["NextToken"] = Value::Null;
        parts.remove(lost.index(parts.len()));
        if let Ok(found) = textract(&json!(parts).to_string()) {
            let words: usize = found.iter().map(|page| page.lines.len()).sum();
            prop_assert_eq!(words, pages.iter().flatten().flatten().count());
        }
    }

    #[test]
    fn a_cut_response_is_an_error_and_damage_never_panics(
        pages in documents(),
        at: prop::sample::Index,
        byte in prop::sample::select(&b"\"\\{}[],:0e-<>&'\t\n \xff\0"[..]),
    ) {
        let text = json!({"Blocks": blocks(&pages, false)}).to_string();
        prop_assert!(OcrFormat::Textract.parse(&[&text.as_bytes()[..at.index(text.len())]]).is_err());
        for (format, text) in SAMPLES.into_iter().chain([(OcrFormat::Textract, text.as_str())]) {
            let (mut bytes, at) = (text.as_bytes().to_vec(), at.index(text.len()));
            bytes[at] = byte;
            for page in [&bytes[..], &bytes[..=at]].iter().flat_map(|bytes| format.parse(&[bytes])).flatten() {
                prop_assert!(page.boxes.iter().all(|bounds| !repair(&mut bounds.clone())));
            }
        }
    }
}
