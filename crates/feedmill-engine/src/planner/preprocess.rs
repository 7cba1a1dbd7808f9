//! Runs a recipe's ops on single records, for inference and tests.

use std::sync::atomic::{AtomicU64, Ordering};

use feedmill_core::random::Key;
use feedmill_core::{Record, Result};
use feedmill_op::{Builder, Context, Node, Recipe, Tally, Verdict, Visit};

/// The ops of a pipeline that has no source, ready to run on one record at a time.
pub struct Preprocessor {
    nodes: Vec<Node>,
    key: Key,
    calls: AtomicU64,
}

impl Preprocessor {
    /// Builds the ops.
    ///
    /// # Errors
    /// A step works on streams, groups or batches.
    pub fn new(pipeline: &impl AsRef<Recipe>, seed: u64) -> Result<Preprocessor> {
        let nodes = Builder::default().expand(pipeline.as_ref())?;
        if let Some(node) =
            nodes.iter().find(|node| node.record_op().is_none() || node.multiplies())
        {
            let cause = format!("`{}` needs a stream of records", node.step.name());
            return Err(node.refuse(cause, "use it in a pipeline that starts with `from_records`"));
        }
        Ok(Preprocessor { nodes, key: Key::new(seed), calls: AtomicU64::new(0) })
    }

    /// The processed record, or `None` if a filter drops it. Each call draws afresh.
    pub fn apply(&self, record: Record) -> Result<Option<Record>> {
        self.apply_in(self.calls.fetch_add(1, Ordering::Relaxed), record)
    }

    /// As [`Preprocessor::apply`], with the draws of the call of this number.
    pub fn apply_in(&self, epoch: u64, mut record: Record) -> Result<Option<Record>> {
        let call = self.key.with(epoch);
        for node in &self.nodes {
            let Some(op) = node.record_op() else { continue };
            let visit = Visit { epoch, parts: [self.key.0, node.key.0, 0] };
            let cx = &mut Context {
                key: call.with(node.key.0),
                tally: &mut Tally::default(),
                schema: &node.schema,
                visit,
                mends_rows: true,
                file: None,
            };
            if op.apply(&mut record, cx).map_err(|error| error.in_step(node.step.name()))?
                == Verdict::Drop
            {
                return Ok(None);
            }
        }
        Ok(Some(record))
    }
}
