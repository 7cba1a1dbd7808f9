//! The engine's promises, for every reader, on random pipelines cut into many small windows.

mod accounts;
mod cases;
mod formats;
mod fusions;
mod images;
mod pages;

use feedmill::{Loader, Options, Record};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::cases::{World, cases, contents, rounds};

const ALL: usize = usize::MAX;

fn all(loader: Loader) -> Vec<Record> {
    rounds(&mut [loader], ALL)
}

/// Each rank's state, as it comes back from a file.
fn states(ranks: &[Loader]) -> Vec<serde_json::Value> {
    ranks.iter().map(|rank| rank.state().to_string().parse().unwrap()).collect()
}

fn sorted(batches: Vec<Record>) -> Vec<String> {
    let mut texts: Vec<_> = batches.iter().map(|batch| format!("{batch:?}")).collect();
    texts.sort_unstable();
    texts
}

fn config() -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(50, |cases| cases.parse().unwrap());
    Config {
        rng_seed: RngSeed::Fixed(2),
        cases,
        max_shrink_iters: 200,
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_resume_at_any_batch_gives_the_rest_of_the_run(case in cases(true), lanes in 1..3usize) {
        let world = World::new(case);
        let mut loader = world.load(Options { lanes: Some(lanes), ..world.options() });
        let (mut saved, mut batches) = (vec![loader.state()], Vec::new());
        while let Some(batch) = loader.next_batch().unwrap() {
            batches.push(batch);
            saved.push(loader.state());
        }
        // One loader resumes from each state in turn; a few go on to the end.
        let mut resumed = [world.load(world.options())];
        for (done, state) in saved.iter().enumerate().rev() {
            resumed[0].load_state(state, true).unwrap();
            let steps = if done % 16 == 1 { ALL } else { 3 };
            let end = batches.len().min(done.saturating_add(steps));
            prop_assert_eq!(&rounds(&mut resumed, steps)[..], &batches[done..end], "after {}", done);
            prop_assert_eq!(&resumed[0].state()["cursors"][0]["position"], &saved[end]["cursors"][0]["position"]);
        }
    }

    #[test]
    fn four_ranks_resume_batch_for_batch_on_two_or_one(
        case in cases(true),
        stop in 0..8usize,
        world_size in 1..3usize,
    ) {
        let world = World::new(case);
        let mut ranks = world.ranks(4, &[]);
        rounds(&mut ranks, stop);
        let saved = states(&ranks);
        let rest = rounds(&mut ranks, ALL);
        prop_assume!(!rest.is_empty());
        let resumed = rounds(&mut world.ranks(world_size, &saved), ALL);
        if world_size == 1 {
            prop_assert_eq!(resumed, rest);
        } else {
            // Once a lane has ended, its rank takes its other lane's batches a step sooner.
            prop_assert_eq!(sorted(resumed), sorted(rest));
        }
    }

    #[test]
    fn rescaling_again_and_again_loses_and_repeats_nothing(
        case in cases(false),
        legs in prop::collection::vec((select(&[1, 3, 4, 5, 8][..]), 0..5usize), 2..5),
    ) {
        let world = World::new(case);
        let expected = contents(&all(world.load(world.options())));
        let (mut saved, mut batches) = (Vec::new(), Vec::new());
        for (at, &(world_size, steps)) in legs.iter().enumerate() {
            let mut ranks = world.ranks(world_size, &saved);
            batches.extend(rounds(&mut ranks, if at + 1 == legs.len() { ALL } else { steps }));
            saved = states(&ranks);
        }
        prop_assert_eq!(contents(&batches), expected);
    }

    #[test]
    fn a_take_of_batches_keeps_its_total_through_rescaling(mut case in cases(false), stop in 0..4usize) {
        case.steps[6] = "repeat | batch(2) | take(24)";
        let world = World::new(case);
        let mut ranks = world.ranks(4, &[]);
        let before = rounds(&mut ranks, stop).len();
        // The ranks stay in step, so what is left is rounded down to whole steps.
        let after = rounds(&mut world.ranks(3, &states(&ranks)), ALL).len();
        prop_assert_eq!(after, (24 - before) / 3 * 3);
    }

    #[test]
    fn dropping_or_padding_ends_all_ranks_together(
        mut case in cases(false),
        batch in select(&["batch(3, 'drop')", "batch(3, 'pad')"][..]),
        (first, stop, second) in (2..5usize, 0..3usize, 2..5usize),
    ) {
        case.steps[6] = batch;
        let world = World::new(case);
        let mut ranks = world.ranks(first, &[]);
        rounds(&mut ranks, stop);
        for ranks in [world.ranks(second, &states(&ranks)), ranks] {
            let counts: Vec<_> = ranks.into_iter().map(|rank| rank.take_while(Result::is_ok).count()).collect();
            prop_assert!(counts.iter().all(|count| *count == counts[0]), "{:?}", counts);
        }
    }

    #[test]
    fn each_epoch_holds_everything_once_in_an_order_of_its_own(mut case in cases(false)) {
        prop_assume!(matches!(case.steps[1], "" | "cache"));
        (case.steps[2], case.steps[6], case.dirty) = ("shuffle", "batch(3)", false);
        let world = World::new(case);
        let mut loader = [world.load(world.options())];
        let first = rounds(&mut loader, ALL);
        loader[0].begin().unwrap();
        let second = rounds(&mut loader, ALL);
        let reseeded = all(world.load(Options { seed: world.case.seed + 1, ..world.options() }));
        prop_assert!(first != second && first != reseeded && second != reseeded);
        let items = contents(&first);
        prop_assert!(items.iter().copied().eq(0..items.len() as i64));
        prop_assert!(items.len() >= world.case.files.iter().sum());
        prop_assert_eq!(&contents(&second), &items);
    }
}
