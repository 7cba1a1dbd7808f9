//! Finds how a pipeline differs from a state's, and which source of a mixture is which.

use feedmill_core::{Error, Result};
use feedmill_op::join;

use crate::fingerprint::{Change, Fingerprint, Leeway, PartPrint};
use crate::plan::{MixPart, Plan};

/// How a pipeline differs from that of a state.
#[derive(Clone)]
pub struct Fit {
    pub change: Change,
    /// The `n` that each `take` and `skip` had.
    pub(super) counts: Vec<u64>,
    /// For each source of a mixture, with weight and then idle: its index in the state, if it is
    /// there, and how it differs.
    pub parts: Vec<Option<(usize, Fit)>>,
    pub(super) reweighted: bool,
    /// The fingerprint to go on with, which remembers the idle sources.
    pub pipeline: Fingerprint,
    pub warnings: Vec<String>,
}

impl Fit {
    /// Compares `plan`, whose fingerprint is `own`, with the `saved` one and its `counts`. Of stages, only
    /// so many have `begun`, and the others may have changed in any way unless there is no `leeway`.
    pub fn new(
        (plan, own): (&Plan, &Fingerprint),
        (saved, counts): (&Fingerprint, &[u64]),
        leeway: Leeway,
        begun: usize,
    ) -> Result<Fit> {
        let (saved, warnings) = &own.upgraded(saved)?;
        let change = own.compare(saved, || plan.source.listing(), leeway);
        let change = change.map_err(|error| saved.with_upgrade_hint(error))?;
        let mut fit = Fit { warnings: warnings.clone(), ..Fit::alone(change, counts, own) };
        let (parts, old, strict) = (plan.parts(), &saved.parts, leeway == Leeway::None);
        fit.parts.resize_with(parts.len(), || None);
        let mut idle = Vec::new();
        if !plan.stages().is_empty() {
            if parts.len() < begun {
                return Err(Error::state(format!(
                    "the run is in stage {begun}, which is no longer there"
                )));
            }
            fit.match_in_order(
                parts,
                &old[..if strict { old.len() } else { begun.min(old.len()) }],
                leeway,
                "stage",
            )?;
        } else if strict {
            check_weights(parts, old)?;
            fit.match_in_order(parts, old, leeway, "source")?;
            idle.extend(parts.len()..old.len());
        } else {
            idle = fit.match_sources(plan, old)?;
            let places = fit.parts.iter().map(|part| part.as_ref().map(|part| part.0));
            fit.reweighted =
                check_weights(parts, old).is_err() || !places.eq((0..parts.len()).map(Some));
        }
        for (print, part) in fit.pipeline.parts.iter_mut().zip(&mut fit.parts) {
            let Some((_, part)) = part else { continue };
            print.pipeline = part.pipeline.clone();
            fit.warnings.append(&mut part.warnings);
            fit.change = fit.change.max(part.change.min(Change::Length));
        }
        // The stages to come decide how long the run is.
        let has_other_stages = !plan.stages().is_empty() && own.digest() != saved.digest();
        fit.change = fit.change.max(if fit.reweighted || has_other_stages {
            Change::Length
        } else {
            Change::None
        });
        for at in idle {
            fit.pipeline.parts.push(PartPrint { weight: 0.0, ..old[at].clone() });
            fit.parts.push(Some((at, Fit::alone(Change::None, &[], &old[at].pipeline))));
        }
        Ok(fit)
    }

    /// Whether it, or any of its parts, makes other rows than it did.
    pub fn has_new_rows(&self) -> bool {
        self.change == Change::Rows
            || self.parts.iter().flatten().any(|(_, part)| part.has_new_rows())
    }

    /// Matches each of `parts` with the `old` one in its place. Errors call it a `noun`.
    fn match_in_order(
        &mut self,
        parts: &[MixPart],
        old: &[PartPrint],
        leeway: Leeway,
        noun: &str,
    ) -> Result<()> {
        let of_mix = if noun == "source" { " of the mix" } else { "" };
        for (at, (part, was)) in parts.iter().zip(old).enumerate() {
            let within = |error: Error| error.within(format_args!("in {noun} {}{of_mix}", at + 1));
            self.parts[at] = Some((at, fit_part(part, was, leeway).map_err(within)?));
        }
        Ok(())
    }

    /// Matches the sources of a mix with the `old` ones, wherever they are. Returns those left idle.
    fn match_sources(&mut self, plan: &Plan, old: &[PartPrint]) -> Result<Vec<usize>> {
        let Some(mixture) = &plan.mixture else { return Ok(Vec::new()) };
        let (parts, restarts) = (&mixture.parts, mixture.settings.restarts);
        let is_free = |fit: &Fit, at: usize| !fit.parts.iter().flatten().any(|part| part.0 == at);
        let namesake = |part: &MixPart| {
            old.iter().position(|was| was.name.is_some() && was.name == part.print.name)
        };
        for (new, part) in parts.iter().enumerate() {
            let Some(at) = namesake(part) else { continue };
            match fit_part(part, &old[at], Leeway::Steps) {
                Ok(fit) => self.parts[new] = Some((at, fit)),
                Err(_) if restarts => {}
                Err(cause) => return Err(changed_source(part, Some(cause))),
            }
        }
        // Unchanged sources choose first. One that has only now got its name chooses last.
        for leeway in [Leeway::None, Leeway::Arguments, Leeway::Steps] {
            for (new, part) in parts.iter().enumerate().filter(|(_, part)| namesake(part).is_none())
            {
                let may_be = |&at: &usize| {
                    let is_newly_named = part.print.name.is_some() && old[at].name.is_none();
                    old[at].head == part.print.head
                        && is_free(self, at)
                        && (leeway != Leeway::Steps || is_newly_named)
                };
                if self.parts[new].is_none() {
                    let found = (0..old.len())
                        .filter(may_be)
                        .find_map(|at| Some((at, fit_part(part, &old[at], leeway).ok()?)));
                    self.parts[new] = found;
                }
            }
        }
        let idle: Vec<_> = (0..old.len()).filter(|&at| is_free(self, at)).collect();
        for (part, _) in parts.iter().zip(&self.parts).filter(|(_, fit)| fit.is_none() && !restarts)
        {
            if let Some(&at) = idle.iter().find(|&&at| may_have_become(&old[at], part)) {
                return Err(changed_source(
                    part,
                    fit_part(part, &old[at], Leeway::Arguments).err(),
                ));
            }
        }
        Ok(idle)
    }

    fn alone(change: Change, counts: &[u64], pipeline: &Fingerprint) -> Fit {
        let (counts, pipeline) = (counts.to_vec(), pipeline.clone());
        Fit { change, counts, parts: Vec::new(), reweighted: false, pipeline, warnings: Vec::new() }
    }
}

fn fit_part(part: &MixPart, was: &PartPrint, leeway: Leeway) -> Result<Fit> {
    let fit =
        Fit::new((&part.plan, &part.print.pipeline), (&was.pipeline, &was.counts), leeway, 0)?;
    // A mix's first record follows from its sources and their steps.
    if part.print.head == was.head || part.plan.mixture.is_some() && leeway == Leeway::Steps {
        return Ok(fit);
    }
    Err(Error::state("the data has changed: its first record differs"))
}

fn check_weights(parts: &[MixPart], old: &[PartPrint]) -> Result<()> {
    let weights = || parts.iter().map(|part| part.print.weight);
    let old_weights = || old.iter().map(|part| part.weight).filter(|weight| *weight > 0.0);
    if weights().eq(old_weights()) {
        return Ok(());
    }
    let (was, is) = (join(old_weights()), join(weights()));
    Err(Error::state(format!("the mix has changed: its shares were {was}, and are {is}"))
        .hint("with `strict=False` each source goes on where it was, under the new weights"))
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
    let source =
        part.print.name.as_ref().map_or(part.plan.source.describe(), |name| format!("`{name}`"));
    let cause = misfit.as_ref().map_or("it has changed", Error::cause);
    let back = misfit.as_ref().and_then(Error::help).unwrap_or("undo the change");
    Error::state(format!("the mix cannot go on where it was in {source}: {cause}")).with_help(
        format!(
            "{back}; or `mix(..., restart_changed=True)` starts that source from its beginning, so \
             that its records come again"
        ),
    )
}
