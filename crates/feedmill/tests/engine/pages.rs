//! The engine's promises for pages, whose documents are parsed whole and whose rows swap images.

use std::fs;

use feedmill::{Geometry, Loader, OnError, Options, Pipeline, Record};
use feedmill_core::random::Key;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use tempfile::TempDir;

use crate::cases::{ints, rounds};
use crate::{ALL, all, states};

/// What a page counts as in a window.
const PAGE: u64 = 32 << 10;

/// The words of a page, which make two rows.
const WORDS: usize = 8;

const ROWS: &str = "page_image(2) | encode_page(MODEL) | split_page(4) | swap_images(0.5) \
    | mask_tokens(MODEL) | keep('input_ids', 'labels', 'image', 'image_mask_label')";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Listing {
    Files,
    Documents,
    ScatteredPages,
}

#[derive(Clone, Debug)]
struct Case {
    seed: u64,
    /// The pages of each document. One without any is a failed job.
    documents: Vec<usize>,
    listing: Listing,
    steps: &'static str,
    geometry: Geometry,
}

fn cases() -> impl Strategy<Value = Case> {
    let documents = prop::collection::vec(prop_oneof![0..4usize, 0..40usize], 0..6);
    let listing = select(&[Listing::Files, Listing::Documents, Listing::ScatteredPages][..]);
    let steps = select(&["", "shuffle", "shuffle", "where('page', '>', 0) | shuffle"][..]);
    (0..1000u64, documents, listing, steps, (1..40u64, 1..20u64, 1..4usize)).prop_map(
        |(seed, mut documents, listing, steps, (window, group, streams))| {
            documents.extend([20, 1]);
            let (window, group) = (window * PAGE, group * PAGE);
            let geometry = Geometry {
                block: 1,
                window,
                group,
                streams: [streams; 2],
                mends_rows: true,
                strata: 16,
                least_share: [0, 0],
            };
            Case { seed, documents, listing, steps, geometry }
        },
    )
}

/// A BMP file of one pixel.
fn image(red: u8, green: u8) -> Vec<u8> {
    let header = [58, 0, 54, 40, 1, 1, 24 << 16 | 1, 0, 4, 0, 0, 0, 0].map(u32::to_le_bytes);
    [b"BM", header.as_flattened(), &[255, green, red, 0]].concat()
}

struct World {
    case: Case,
    pipeline: Pipeline,
    /// The document of each word, by its number.
    owners: Vec<usize>,
    _folder: TempDir,
}

impl World {
    fn new(case: Case) -> World {
        let folder = TempDir::new().unwrap();
        let put = |name: String, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
        let (mut owners, mut lines) = (Vec::new(), Vec::new());
        for (document, &pages) in case.documents.iter().enumerate() {
            let (name, mut blocks) = (format!("d{document}.json"), Vec::new());
            for page in 1..=pages {
                let ids: Vec<_> = (0..WORDS).map(|n| format!("w{}", owners.len() + n)).collect();
                owners.extend([document; WORDS]);
                let children = json!([{"Type": "CHILD", "Ids": ids}]);
                let bounds = json!({"BoundingBox": {"Left": 0, "Top": 0, "Width": 1, "Height": 1}});
                let word =
                    |id| json!({"BlockType": "WORD", "Id": id, "Text": id, "Geometry": bounds});
                blocks.push(json!({"BlockType": "PAGE"}));
                blocks.push(json!({"BlockType": "LINE", "Relationships": children}));
                blocks.extend(ids.iter().map(word));
                put(format!("d{document}-{page}.bmp"), &image(document as u8, page as u8));
            }
            let status = if pages == 0 { "FAILED" } else { "SUCCEEDED" };
            put(
                name.clone(),
                json!({"JobStatus": status, "Blocks": blocks}).to_string().as_bytes(),
            );
            let line = |page| format!("{}\n", json!({"textract-ref": name, "page-num": page}));
            match case.listing {
                Listing::ScatteredPages => lines.extend((1..=pages + 1).map(Some).map(line)),
                _ => lines.push(line(None)),
            }
        }
        Key(case.seed).rng().shuffle(&mut lines);
        put("manifest".into(), lines.concat().as_bytes());
        let words: String = (0..owners.len()).map(|n| format!("w{n}\n")).collect();
        put("vocab.txt".into(), format!("{words}[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]").as_bytes());
        let source = match case.listing {
            Listing::Files => format!("{:?}", folder.path().join("*.json")),
            _ => format!("{:?}, 'sagemaker'", folder.path().join("manifest")),
        };
        let rows = ROWS.replace("MODEL", &format!("{:?}", folder.path().join("vocab.txt")));
        let recipe =
            format!("read({source}) | {} | {rows} | batch(3, 'keep') | repeat(2)", case.steps);
        World { case, pipeline: Pipeline::parse(&recipe).unwrap(), owners, _folder: folder }
    }

    fn load(&self, options: Options) -> Loader {
        let (seed, geometry) = (self.case.seed, Some(self.case.geometry));
        let options = Options { seed, geometry, errors: OnError::Skip, ..options };
        Loader::new(&self.pipeline, options).unwrap()
    }

    fn ranks(&self, world_size: usize, states: &[serde_json::Value]) -> Vec<Loader> {
        let load = |rank| {
            let mut loader = self.load(Options { rank, world_size, ..with(1, None) });
            if !states.is_empty() {
                loader.load_state(&states.into(), true).unwrap();
            }
            loader
        };
        (0..world_size).map(load).collect()
    }
}

fn with(threads: usize, lanes: Option<usize>) -> Options {
    Options { threads: Some(threads), lanes, ..Options::default() }
}

/// The numbers of a batch's words, with the masks undone.
fn words(batch: &Record) -> Vec<usize> {
    let pairs = ints(batch, "input_ids").unwrap().into_iter().zip(ints(batch, "labels").unwrap());
    pairs.map(|(id, label)| if label < 0 { id } else { label } as usize).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::config() })]

    #[test]
    fn threads_change_nothing_and_a_resume_gives_the_rest(case in cases(), lanes in 1..4usize) {
        let world = World::new(case);
        let mut loader = world.load(with(1, Some(lanes)));
        let (mut saved, mut batches) = (vec![loader.state()], Vec::new());
        while let Some(batch) = loader.next_batch().unwrap() {
            batches.push(batch);
            saved.push(loader.state());
        }
        prop_assert_eq!(&all(world.load(Options { fuse: false, ..with(5, Some(lanes)) })), &batches);
        for (done, state) in saved.iter().enumerate().step_by(7) {
            let mut resumed = [world.load(with(2, None))];
            resumed[0].load_state(state, true).unwrap();
            let end = batches.len().min(done + 9);
            prop_assert_eq!(&rounds(&mut resumed, 9)[..], &batches[done..end], "after {}", done);
        }
    }

    #[test]
    fn rescaling_loses_no_word_and_a_swapped_image_is_always_a_strangers(
        case in cases(),
        legs in prop::collection::vec((select(&[1, 2, 3, 5][..]), 0..6usize), 1..4),
    ) {
        let world = World::new(case);
        let (mut saved, mut batches) = (Vec::new(), Vec::new());
        for (at, &(world_size, steps)) in legs.iter().enumerate() {
            let mut ranks = world.ranks(world_size, &saved);
            batches.extend(rounds(&mut ranks, if at + 1 == legs.len() { ALL } else { steps }));
            prop_assert!(ranks.iter().all(|rank| rank.stats().tally.lone_images == 0));
            saved = states(&ranks);
        }
        let mut seen = vec![0; world.owners.len()];
        for batch in &batches {
            let (words, pixels) = (words(batch), ints(batch, "image").unwrap());
            words.iter().for_each(|&word| seen[word] += 1);
            let rows = words.chunks(4).zip(pixels.chunks(12));
            for ((words, pixel), swapped) in rows.zip(ints(batch, "image_mask_label").unwrap()) {
                let is_own = pixel[2] == 255 && pixel[0] as usize == world.owners[words[0]];
                prop_assert_eq!(is_own, swapped == 0);
            }
        }
        prop_assert_eq!(seen, vec![2; world.owners.len()]);
    }
}
