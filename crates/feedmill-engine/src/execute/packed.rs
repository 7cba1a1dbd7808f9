//! A group's rows as a plan over its documents. No token is copied until a row is gathered.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::sequences::{RowPlan, RowSpan, Sequences};
use feedmill_core::{ErrorKind, Result};
use feedmill_op::source::{MixMember, Origin, Row, RowOrigins, TokenRuns};
use feedmill_op::{Action, Node, Packer, Tally};

use super::damage::{self, Removed};
use super::{Fault, Scope, Slot, output_id};

/// Collects the documents of one group for a packer.
pub struct GroupBuilder<'a> {
    node: &'a Node,
    packer: &'a Arc<dyn Packer>,
    pub documents: Sequences,
    /// The origins of each document.
    pub origins: RowOrigins,
    /// The first document's id.
    pub id: Option<u64>,
    /// What is left of each document that a resumed run has given in part.
    begun: Vec<(usize, TokenRuns)>,
    /// Each bad record, with the number of documents before it.
    faults: Vec<(usize, Fault)>,
    /// Whether the packer has failed midway through a document. The group then gives no row.
    is_spoilt: bool,
}

struct PackedGroup {
    node: Node,
    packer: Arc<dyn Packer>,
    documents: Sequences,
    origins: RowOrigins,
    plan: RowPlan,
    epoch: u64,
    id: u64,
    /// Each row's own id, if the rows were chosen one by one. Otherwise they follow from `id`.
    row_ids: Vec<u64>,
}

/// Some rows of one group.
#[derive(Clone)]
pub struct PackedRows {
    group: Arc<PackedGroup>,
    rows: Range<usize>,
    /// Set once the rows have gone through a mix.
    pub member: Option<MixMember>,
}

impl<'a> GroupBuilder<'a> {
    /// # Panics
    /// The node is no packer.
    pub fn new(node: &'a Node) -> GroupBuilder<'a> {
        let Action::Pack(packer) = &node.action else { panic!("only a packer makes groups") };
        let (documents, origins) = Default::default();
        GroupBuilder {
            node,
            packer,
            documents,
            origins,
            id: None,
            begun: Vec::new(),
            faults: Vec::new(),
            is_spoilt: false,
        }
    }

    /// Takes all of `slots`.
    pub fn add(&mut self, slots: &mut Vec<Slot>) {
        for slot in slots.drain(..) {
            if self.is_spoilt {
                return;
            }
            let fault = match slot {
                Slot::Row(row) => match self.packer.add(row.record, &mut self.documents) {
                    Ok(()) => {
                        self.id.get_or_insert(row.id);
                        if let Some(rest) = row.rest {
                            self.begun.push((self.origins.row_count(), rest));
                        }
                        self.origins.push(row.origins);
                        continue;
                    }
                    Err(error) => {
                        self.is_spoilt |= error.kind() != ErrorKind::Data;
                        Fault::of(self.node, error, row.origins.first().copied())
                    }
                },
                Slot::Fault(fault) => fault,
                Slot::Packed(_) => unreachable!("rows are unpacked before any op"),
            };
            self.faults.push((self.origins.row_count(), fault));
        }
    }

    /// The rows of a `plan` that was not made by the packer, with these ids.
    pub fn into_rows(self, plan: RowPlan, row_ids: Vec<u64>) -> PackedRows {
        let GroupBuilder { node, packer, documents, origins, .. } = self;
        let (node, packer, rows) = (node.clone(), Arc::clone(packer), 0..plan.row_count());
        let group =
            PackedGroup { node, packer, documents, origins, plan, epoch: 0, id: 0, row_ids };
        PackedRows { group: Arc::new(group), rows, member: None }
    }

    /// The group's rows. Each fault comes before the first row that uses a document after it.
    pub fn plan(self, scope: Scope, tally: &mut Tally) -> Vec<Slot> {
        let GroupBuilder { node, packer, mut documents, origins, id, begun, faults, is_spoilt } =
            self;
        let Some(id) = id.filter(|_| !is_spoilt) else {
            return faults.into_iter().map(|(_, fault)| Slot::Fault(fault)).collect();
        };
        let cx = &mut scope.context(node, id, tally);
        let planned = match begun.is_empty() {
            true => packer.plan(&mut documents, cx),
            false => packer.plan_rest(&mut documents, &runs_left(origins.row_count(), &begun), cx),
        };
        let mut plan = match planned {
            Ok(plan) => plan,
            Err(error) => return vec![Slot::fatal(error.in_step(node.step.name()))],
        };
        if scope.shuffled {
            plan.shuffle(&mut cx.key.named("rows").rng());
        }
        let mut row = 0;
        let in_row = |(before, fault)| {
            let is_earlier = |&row: &usize| plan.documents(row).all(|at| at < before);
            row += (row..plan.row_count()).take_while(is_earlier).count();
            (row, fault, false)
        };
        let mut faults: Vec<_> = faults.into_iter().map(in_row).collect();
        if scope.skips && node.schema.has_image_spans {
            let removed = damage::remove(&mut plan, packer.damaged(&documents, scope.stop));
            faults.extend(removed.into_iter().map(
                |Removed { row, document, error, empties_row }| {
                    let fault = Fault::of(node, error, origins.row(document).first().copied());
                    (row, Fault { is_aside: !empties_row && !fault.fatal, ..fault }, empties_row)
                },
            ));
            faults.sort_by_key(|&(row, ..)| row);
        }
        let (node, packer, epoch) = (node.clone(), Arc::clone(packer), scope.epoch);
        let group = Arc::new(PackedGroup {
            node,
            packer,
            documents,
            origins,
            plan,
            epoch,
            id,
            row_ids: Vec::new(),
        });
        let mut rest = PackedRows { rows: 0..group.plan.row_count(), group, member: None };
        let mut slots = Vec::new();
        for (row, fault, replaces_row) in faults {
            let earlier = row - rest.rows.start;
            slots.extend((earlier > 0).then(|| Slot::Packed(rest.take_front(earlier))));
            slots.push(Slot::Fault(fault));
            rest.rows.start += usize::from(replaces_row);
        }
        slots.extend((rest.count() > 0).then_some(Slot::Packed(rest)));
        slots
    }
}

/// The runs that are left of so many `documents`, of which all but the `begun` ones are whole.
fn runs_left(documents: usize, begun: &[(usize, TokenRuns)]) -> Vec<(usize, Range<usize>)> {
    let (mut runs, mut begun) = (Vec::new(), begun.iter().peekable());
    for document in 0..documents {
        match begun.next_if(|(at, _)| *at == document) {
            Some((_, rest)) => runs.extend(rest.iter().map(|run| (document, run.clone()))),
            None => runs.push((document, 0..usize::MAX)),
        }
    }
    runs
}

impl PackedRows {
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// The tokens in the longest row of the group.
    pub fn longest(&self) -> usize {
        self.group.plan.longest()
    }

    /// The tokens in the first of the rows.
    #[inline]
    pub fn first_length(&self) -> usize {
        self.group.plan.length(self.rows.start)
    }

    /// For each row, the first origin and the tokens of each run in it, as [`TokenRuns`] has them.
    pub fn runs(&self) -> Vec<Vec<(Origin, Range<usize>)>> {
        let PackedGroup { documents, origins, plan, .. } = &*self.group;
        let lengths: Vec<_> =
            documents.columns().iter().take(1).flat_map(|ids| ids.lengths()).collect();
        let run = |span: &RowSpan| {
            let is_last = lengths.get(span.document).is_none_or(|&all| span.tokens.end == all);
            let end = if is_last && !span.after.is_empty() { usize::MAX } else { span.tokens.end };
            Some((*origins.row(span.document).first()?, span.tokens.start..end))
        };
        self.rows.clone().map(|row| plan.spans(row).iter().filter_map(run).collect()).collect()
    }

    /// Splits off the first `count` rows, or all if there are fewer.
    pub fn take_front(&mut self, count: usize) -> PackedRows {
        let start = self.rows.start;
        self.rows.start += count.min(self.count());
        PackedRows { rows: start..self.rows.start, group: Arc::clone(&self.group), ..*self }
    }

    /// Whether one gather can take these rows and the `other` ones.
    pub fn is_like(&self, other: &PackedRows) -> bool {
        let (own, others) = (&self.group.node.op, &other.group.node.op);
        Arc::ptr_eq(own, others) || own == others
    }

    /// The id of each row.
    #[inline]
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.rows.clone().map(|row| {
            let derived = || Key(self.group.id).with(row as u64).0;
            let own = self.group.row_ids.get(row).copied().unwrap_or_else(derived);
            self.member.map_or(own, |member| member.id(output_id(self.group.epoch, own)))
        })
    }

    /// The origins of each row.
    #[inline]
    pub fn origins(&self) -> impl Iterator<Item = impl Iterator<Item = Origin>> {
        self.rows.clone().map(|row| {
            let own = self.group.plan.documents(row).flat_map(|at| self.group.origins.row(at));
            own.map(|&origin| self.member.map_or(origin, |member| member.origin(origin)))
        })
    }

    /// Each row as a record.
    pub fn records(&self) -> impl Iterator<Item = Row> {
        let rows = gather(std::slice::from_ref(self)).expect("the rows of one group are alike");
        let parts = rows.into_records().zip(self.ids()).zip(self.origins());
        parts.zip(self.rows.clone()).map(|(((record, id), origins), row)| Row {
            tokens: self.group.plan.length(row),
            ..Row::new(record, id, origins.collect())
        })
    }
}

/// Copies the rows of `parts` out of their documents. There is a part, and all are alike.
///
/// # Errors
/// Their groups have different columns.
pub fn gather(parts: &[PackedRows]) -> Result<Sequences> {
    let (first, count) = (&parts[0].group, parts.iter().map(PackedRows::count).sum());
    let mut rows = Sequences::for_rows_of(&first.documents, count, first.plan.longest());
    let mut planned = Vec::with_capacity(parts.len());
    for part in parts {
        rows.gather(&part.group.documents, &part.group.plan, part.rows.clone())?;
        planned.push((&part.group.plan, part.rows.clone()));
    }
    first.packer.finish(&mut rows, &planned);
    Ok(rows)
}

/// `slots`, with each packed row as a record.
pub fn unpack(slots: Vec<Slot>) -> Vec<Slot> {
    let mut unpacked = Vec::with_capacity(slots.iter().map(Slot::count).sum());
    for slot in slots {
        match slot {
            Slot::Packed(rows) => unpacked.extend(rows.records().map(Slot::Row)),
            other => unpacked.push(other),
        }
    }
    unpacked
}
