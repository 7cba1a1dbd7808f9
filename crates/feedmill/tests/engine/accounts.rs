//! Every record that is read is accounted for: handed over, skipped or filtered out.

use feedmill::check::{CheckEvent, check};
use feedmill::{Loader, Notice, Options, Record, Tally};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::Config;

use crate::cases::{World, cases, contents};
use crate::config;

/// Up to `steps` batches, and the bad records that were logged on the way.
fn run(loader: &mut Loader, steps: usize) -> (Vec<Record>, Vec<String>) {
    let batches = loader.by_ref().take(steps).map(Result::unwrap).collect();
    let skipped = loader.notices().into_iter().filter_map(|notice| match notice {
        Notice::Skipped(error) => Some(error.headline()),
        Notice::Warning(_) => None,
    });
    (batches, skipped.collect())
}

fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort_unstable();
    items
}

proptest! {
    #![proptest_config(Config { cases: config().cases * 3 / 5, ..config() })]

    #[test]
    fn skipping_accounts_for_each_record_on_any_threads_and_across_a_resume(
        mut case in cases(false),
        filter in select(&["", "where('id', '>', 4)", "holdout('train', 0.4, 'text')"][..]),
        (lanes, stop) in (1..4usize, 0..12usize),
    ) {
        // Ids above 127 are bad records too, in every format and after the filter.
        case.files.push(90);
        (case.steps[4], case.steps[6], case.dirty) = ("keep('id') | cast('int8')", "batch(3)", true);
        prop_assume!(case.steps[1] != "cache");
        case.steps[1] = filter;
        let world = World::new(case);
        let load = |threads| world.load(Options { threads: Some(threads), lanes: Some(lanes), ..world.options() });

        let mut whole = load(1);
        let (batches, skipped) = run(&mut whole, usize::MAX);
        let tally = whole.stats().tally;
        let mut ids = contents(&batches);
        prop_assert_eq!((tally.rows, tally.skipped), (ids.len() as u64, skipped.len() as u64));
        prop_assert_eq!(tally.records, tally.rows + tally.skipped + tally.filtered);
        ids.dedup();
        prop_assert_eq!(ids.len() as u64, tally.rows);

        let (mut first, mut second) = (load(5), load(2));
        let (early, skipped_early) = run(&mut first, stop.min(batches.len()));
        second.load_state(&first.state(), true).unwrap();
        let (late, skipped_late) = run(&mut second, usize::MAX);
        prop_assert_eq!([early, late].concat(), batches);
        // A lane that had ended before the state tells of its last bad records again.
        let (mut logged, mut once) = (sorted([skipped_early, skipped_late].concat()), sorted(skipped));
        if lanes > 1 {
            logged.dedup();
            once.dedup();
        }
        prop_assert_eq!(&logged, &once);

        let mut listed = Vec::new();
        let list = |event| {
            listed.extend(if let CheckEvent::Bad(error) = event { Some(error.headline()) } else { None });
            Ok(())
        };
        let checked = check(&world.pipeline, &world.options(), list).unwrap();
        let Tally { records, rows, skipped, filtered, .. } = checked.tally();
        prop_assert_eq!((rows, filtered), (tally.rows, tally.filtered));
        prop_assert_eq!((records, skipped), (rows + skipped + filtered, listed.len() as u64));
        if lanes == 1 {
            prop_assert_eq!(sorted(listed), once);
        }
    }
}
