//! Each fusion of the text ops runs where it should, and changes nothing.

use std::sync::Arc;

use feedmill::write::{ShardFormat, Target, Writer};
use feedmill::{Loader, OnError, Options, Pipeline, Record};
use feedmill_engine::meter::{Fusion, FusionLog};
use proptest::prelude::*;
use proptest::sample::select;

use crate::all;
use crate::cases::{CARRYING, World, cases, ints};

/// The batches with fusions, which must be those without and on other threads, and which ones ran.
fn fused(pipeline: &Pipeline, options: Options) -> (Vec<Record>, Arc<FusionLog>) {
    let run = |threads, fuse, fusions| {
        let options = Options { threads: Some(threads), fuse, fusions, ..options.clone() };
        all(Loader::new(pipeline, options).unwrap())
    };
    let [ran, plain] = [(); 2].map(|()| Arc::<FusionLog>::default());
    let batches = run(1, true, Arc::clone(&ran));
    assert_eq!(run(2, false, Arc::clone(&plain)), batches);
    assert_eq!(run(7, true, Arc::default()), batches);
    let all = [Fusion::PackedBatch, Fusion::MixedRows, Fusion::JoinedMaps];
    assert!(!ran.has(Fusion::Retreat) && !all.into_iter().any(|fusion| plain.has(fusion)));
    (batches, ran)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3 * crate::config().cases, ..crate::config() })]

    #[test]
    fn threads_and_fusion_change_nothing(case in cases(true), lanes in 1..4usize) {
        let (task, batch) = (case.steps[4], case.steps[6]);
        let errors = if case.dirty { OnError::Skip } else { OnError::Raise };
        // Under `errors="skip"` and in a mix, only a task's own ops wait for the batch.
        let packs = task != "keep('id')" && !task.contains("preference");
        let waits = packs && (task != CARRYING || !case.dirty && !case.mixed);
        let is_direct = case.steps[5].is_empty() && !batch.contains("skip(7)") && !batch.contains("tokens");
        let fusion = if case.mixed { Fusion::MixedRows } else { Fusion::PackedBatch };
        let world = World::new(case);
        let (batches, ran) = fused(&world.pipeline, Options { lanes: Some(lanes), errors, ..world.options() });
        if batches.iter().any(|batch| ints(batch, "_mask").is_none_or(|real| !real.contains(&0))) {
            prop_assert_eq!(ran.has(fusion), waits && is_direct);
            prop_assert_eq!(ran.has(Fusion::JoinedMaps), task.contains("bert("));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: crate::config().cases / 4, ..crate::config() })]

    #[test]
    fn rows_in_the_one_order_go_straight_into_their_batch(
        mut case in cases(false),
        dtype in select(&["uint16", "int32"][..]),
        task in select(&["causal_lm", "masked_lm", "span_corruption"][..]),
    ) {
        case.steps = vec!["", "", "", "", "encode(MODEL) | keep('input_ids')", "", ""];
        let world = World::new(case);
        let folder = world.folder.path().join("ids").display().to_string();
        let ids = world.pipeline.then(&Pipeline::parse(&format!("cast({dtype:?})")).unwrap());
        let target = Target { folder: folder.clone(), format: ShardFormat::Npy, shard_bytes: 500, take: None };
        Writer::begin(&ids, world.options(), &target).unwrap().write(drop).unwrap();
        let recipe = format!("read({folder:?}) | shuffle | {task}({}, length=16) | batch(3)", world.model);
        let options = Options { geometry: None, ..world.options() };
        let (batches, ran) = fused(&Pipeline::parse(&recipe).unwrap(), options);
        prop_assert!(batches.len() > 3 && ran.has(Fusion::PackedBatch));
    }
}
