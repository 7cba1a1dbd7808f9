//! Checks one cache against its steps, and writes what it lacks.

use std::time::{Duration, Instant};

use feedmill_core::{Error, ErrorKind, Record, Result};
use feedmill_engine::{Loader, Options, run_interruptible};
use feedmill_op::report::{Notice, Report};
use feedmill_op::source::FileStamps;
use feedmill_op::{Action, Builder, Node, Quoted, Step};
use feedmill_storage::hide_secrets;

use super::content::{self, Content};
use crate::Pipeline;
use crate::write::{self, Target, WriteEvent, Writer};

/// How often the user is told of a long write.
const TELL_EVERY: Duration = Duration::from_secs(10);

pub struct Cache<'a> {
    /// The step `cache` itself.
    pub step: &'a Step,
    pub folder: &'a str,
    pub before: Pipeline,
    /// The options of the loader that is to read it.
    pub options: &'a Options,
}

impl Cache<'_> {
    /// The step that reads the cache, for the `later` steps. Unless it `writes`, there may be none.
    pub fn open<'a>(
        &self,
        later: impl Iterator<Item = &'a Step>,
        writes: bool,
        report: &mut Report,
    ) -> Result<Option<Pipeline>> {
        if !writes && !write::is_complete(self.folder)? {
            return Ok(None);
        }
        let before = self.before.0.clone();
        let (nodes, builder) = run_interruptible(self.options, move |_| {
            let mut builder = Builder::default();
            Ok((builder.expand(&before)?, builder))
        })?;
        let first = self.first_record(&self.write_options(&nodes)?)?;
        // That a function draws from a global generator shows only once it has been tried.
        let options = self.write_options(&nodes)?;
        let mut contents = vec![Content::whole(&self.before, &first)];
        if first.get("input_ids").is_some() && !builder.schema.is_packed {
            let are_encoded = write::tokens(&self.before.steps)?.is_some();
            let size = builder.ids.vocabulary().map(|(_, size)| *size).filter(|_| are_encoded);
            let takes_ids = content::text_of_task(later).is_some_and(|text| {
                first.find(&text).is_none() || are_encoded && content::encodes(&nodes, &text)
            });
            contents.insert(usize::from(!takes_ids), Content::ids(&self.before, &first, size)?);
        }
        let stamps = &builder.recorded.stamps;
        let mut folder = self.folder.to_owned();
        let mut writer = self.begin(&contents[0], &folder, &options, stamps);
        // The same steps may have been cached for later ones that need more fields, or fewer.
        if let (Err(error), Some(other)) = (&writer, contents.get(1))
            && error.kind() == ErrorKind::Recipe
            && write::is_begun(self.folder)?
            && self.begin(other, &folder, &options, stamps).is_ok()
        {
            folder = format!("{}/{}", folder.trim_end_matches('/'), contents[0].aside);
            if !writes && !write::is_complete(&folder)? {
                return Ok(None);
            }
            writer = self.begin(&contents[0], &folder, &options, stamps);
        }
        let writer = writer.and_then(|writer| writer.check_opened().map(|()| writer));
        self.fill(&writer.map_err(|error| self.blame(error))?, report)?;
        Pipeline::parse(&format!("read({})", Quoted(&folder))).map(Some)
    }

    /// The options under which `nodes` are written, if they may be cached.
    fn write_options(&self, nodes: &[Node]) -> Result<Options> {
        let freezes = self.step.arg::<bool>("freeze") == Some(true);
        let mut unfrozen =
            nodes.iter().rev().take_while(|node| !matches!(node.action, Action::Cache { .. }));
        if let Some(node) = unfrozen.find(|node| node.is_random()).filter(|_| !freezes) {
            let name = node.step.name();
            return Err(self.refuse(
                format!("`cache` would give every epoch the same draws of `{name}`"),
                "move `cache` before that step, or pass `freeze=True` if you mean it",
            ));
        }
        let on_batches =
            |node: &&Node| matches!(node.action, Action::OnBatches(_)) || node.is_batch();
        if let Some(node) = nodes.iter().find(on_batches) {
            return Err(self.refuse(
                format!("a folder holds records, and `{}` is for batches", node.step.name()),
                "move `cache` before that step",
            ));
        }
        Ok(Options {
            // Without draws, runs of all seeds can share the cache.
            seed: if nodes.iter().any(Node::is_random) { self.options.seed } else { 0 },
            threads: Some(self.options.thread_count()),
            world_size: content::lanes(nodes),
            errors: self.options.errors,
            memory: self.options.memory,
            interrupt: self.options.interrupt.clone(),
            ..Options::default()
        })
    }

    fn first_record(&self, options: &Options) -> Result<Record> {
        let mut loader = Loader::new(&self.before, Options { world_size: 1, ..options.clone() })?;
        if !loader.is_finite() {
            let cause = "an endless stream cannot be cached".into();
            return Err(self.refuse(cause, "put `cache` before `repeat`"));
        }
        let nothing = || self.step.mark(Error::recipe("no record comes to be cached"));
        loader.next_batch()?.ok_or_else(nothing)
    }

    fn begin(
        &self,
        Content { steps, format, .. }: &Content,
        folder: &str,
        options: &Options,
        stamps: &FileStamps,
    ) -> Result<Writer> {
        let (folder, shard_bytes) = (folder.into(), Target::SHARD_BYTES);
        let target = Target { folder, format: *format, shard_bytes, take: None };
        Writer::begin_stamped(steps, options.clone(), &target, Some(stamps))
    }

    fn fill(&self, writer: &Writer, report: &mut Report) -> Result<()> {
        let (mut told, lanes) = (Instant::now(), writer.lanes());
        let first = self.options.rank * lanes / self.options.world_size;
        writer.write_with_others(first, |event, left| match (event, &self.options.progress) {
            (WriteEvent::Notice(Notice::Warning(warning)), _) => report.warn(warning),
            (WriteEvent::Notice(Notice::Skipped(record)), _) => report.pass_over(record),
            (WriteEvent::Progress(_), Some(tell)) if told.elapsed() >= TELL_EVERY => {
                let (folder, done) = (hide_secrets(self.folder), lanes - left);
                tell(&format!("writing the cache {folder}: {done} of {lanes} parts are done"));
                told = Instant::now();
            }
            _ => {}
        })
    }

    fn refuse(&self, cause: String, help: &str) -> Error {
        self.step.mark(Error::recipe(cause).hint(help))
    }

    /// Shows an error about the folder under the step.
    fn blame(&self, error: Error) -> Error {
        match (error.kind(), error.step()) {
            (ErrorKind::Recipe, None) => self.step.mark(error),
            _ => error,
        }
    }
}
