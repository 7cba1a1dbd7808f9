//! Finds how a pipeline differs from a state's, and which source of a mixture is which.

use feedmill_core::{Error, Result};
use feedmill_op::join;

use crate::fingerprint::{Change, Fingerprint, PartPrint};
use crate::plan::{MixPart, Plan};

/// How a pipeline differs from that of a state.
pub struct Fit {
    pub change: Change,
    /// The `n` that each `take` and `skip` had.
    pub(super) counts: Vec<u64>,
    /// For each source of a mixture, with weight and then idle: its index in the state, if it is
    /// there, and how it differs.
    pub(super) parts: Vec<Option<(usize, Fit)>>,
    pub(super) reweighted: bool,
    /// The fingerprint to go on with, which remembers the idle sources.
    pub pipeline: Fingerprint,
    pub warnings: Vec<String>,
}

impl Fit {
    /// Compares `plan`, whose fingerprint is `own`, with the `saved` one and its `counts`.
    pub fn new(
        (plan, own): (&Plan, &Fingerprint),
        (saved, counts): (&Fingerprint, &[u64]),
        strict: bool,
    ) -> Result<Fit> {
        let (saved, warnings) = &own.upgraded(saved)?;
        let change = own.compare(saved, || plan.source.listing(), strict);
        let change = change.map_err(|error| saved.with_upgrade_hint(error))?;
        let mut fit = Fit { warnings: warnings.clone(), ..Fit::alone(change, counts, own) };
        let (parts, old) = (plan.parts(), &saved.parts);
        let try_fit = |new: usize, at: usize, strict: bool| {
            let (part, was) = (&parts[new], &old[at]);
            let fit =
                Fit::new((&part.plan, &part.print.pipeline), (&was.pipeline, &was.counts), strict)?;
            match part.print.head == was.head {
                true => Ok(fit),
                false => Err(Error::state("the data has changed: its first record differs")),
            }
        };
        let weights = || parts.iter().map(|part| part.print.weight);
        let old_weights = || old.iter().map(|part| part.weight).filter(|weight| *weight > 0.0);
        if strict && !weights().eq(old_weights()) {
            let (was, is) = (join(old_weights()), join(weights()));
            return Err(Error::state(format!(
                "the mix has changed: its shares were {was}, and are {is}"
            ))
            .hint("with `strict=False` each source goes on where it was, under the new weights"));
        }
        fit.parts.resize_with(parts.len(), || None);
        if strict {
            for (at, part) in fit.parts.iter_mut().enumerate() {
                let within =
                    |error: Error| error.within(format_args!("in source {} of the mix", at + 1));
                *part = Some((at, try_fit(at, at, true).map_err(within)?));
            }
        }
        let is_free = |fit: &Fit, at: usize| !fit.parts.iter().flatten().any(|part| part.0 == at);
        // Unchanged sources choose first.
        for (exact, new) in
            [true, false].into_iter().flat_map(|e| (0..parts.len()).map(move |n| (e, n)))
        {
            if fit.parts[new].is_none() {
                let alike =
                    |&at: &usize| old[at].head == parts[new].print.head && is_free(&fit, at);
                let mut candidates = (0..old.len()).filter(alike);
                let found = candidates.find_map(|at| Some((at, try_fit(new, at, exact).ok()?)));
                fit.parts[new] = found;
            }
        }
        let idle: Vec<_> = (0..old.len()).filter(|&at| is_free(&fit, at)).collect();
        let places = fit.parts.iter().map(|part| part.as_ref().map(|part| part.0));
        fit.reweighted = !weights().eq(old_weights()) || !places.eq((0..parts.len()).map(Some));
        for new in (0..parts.len()).filter(|&new| fit.parts[new].is_none() && !parts[new].restarts)
        {
            if let Some(&at) = idle.iter().find(|&&at| may_have_become(&old[at], &parts[new])) {
                let cause = try_fit(new, at, false).err();
                return Err(changed_source(&parts[new], cause));
            }
        }
        for (print, part) in fit.pipeline.parts.iter_mut().zip(&mut fit.parts) {
            let Some((_, part)) = part else { continue };
            print.pipeline = part.pipeline.clone();
            fit.warnings.append(&mut part.warnings);
            fit.change = fit.change.max(part.change.min(Change::Length));
        }
        fit.change = fit.change.max(if fit.reweighted { Change::Length } else { Change::None });
        for at in idle {
            fit.pipeline.parts.push(PartPrint { weight: 0.0, ..old[at].clone() });
            fit.parts.push(Some((at, Fit::alone(Change::None, &[], &old[at].pipeline))));
        }
        Ok(fit)
    }

    fn alone(change: Change, counts: &[u64], pipeline: &Fingerprint) -> Fit {
        let (counts, pipeline) = (counts.to_vec(), pipeline.clone());
        Fit { change, counts, parts: Vec::new(), reweighted: false, pipeline, warnings: Vec::new() }
    }
}

/// Whether `part`, which no source of the state fits, may give records that `old` has given.
fn may_have_become(old: &PartPrint, part: &MixPart) -> bool {
    // Version 1 has no paths, so nothing there shows that a source is another.
    let is_unknown = old.pipeline.is_of_first_version() && old.weight > 0.0;
    is_unknown || part.paths.overlap(&old.paths) || shares_data(old, &part.print)
}

fn shares_data(old: &PartPrint, new: &PartPrint) -> bool {
    let (was, is) = (&old.pipeline, &new.pipeline);
    old.head == new.head
        || is.differs_by_one_file(was)
        || is.moved_from(was).is_some()
        || was.parts.iter().any(|old| is.parts.iter().any(|new| shares_data(old, new)))
}

fn changed_source(part: &MixPart, misfit: Option<Error>) -> Error {
    let source = part.plan.source.describe();
    let cause = misfit.as_ref().map_or("it has changed", Error::cause);
    let back = misfit.as_ref().and_then(Error::help).unwrap_or("undo the change");
    Error::state(format!("the mix cannot go on where it was in {source}: {cause}")).with_help(
        format!(
            "{back}; or `mix(..., restart_changed=True)` starts that source from its beginning, so \
             that its records come again"
        ),
    )
}
