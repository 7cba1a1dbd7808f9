//! Writes one lane, a shard at a time, from where it was left.

use std::time::{Duration, Instant};

use feedmill_core::{Error, Result};
use feedmill_engine::{Loader, Options};
use feedmill_formats::write::{OWN_FILES, Shard, ShardEncoder};
use feedmill_op::Tally;
use feedmill_op::report::Notice;
use feedmill_op::source::OpenedFiles;
use feedmill_storage::Folder;
use serde::{Deserialize, Serialize};

use super::{WriteEvent, Writer};

/// How often the caller hears of progress, and may interrupt.
const TICK: Duration = Duration::from_millis(100);

/// The shards of a lane that are stored, and the loader's state after the last.
#[derive(Default, Serialize, Deserialize)]
pub struct LaneProgress {
    pub shards: Vec<Shard>,
    state: Option<serde_json::Value>,
}

fn progress_name(lane: usize) -> String {
    format!("{OWN_FILES}lane-{lane:05}")
}

/// A finished lane's progress has a name of its own, so that one listing shows which are left.
pub fn done_name(lane: usize) -> String {
    format!("{OWN_FILES}done-{lane:05}")
}

pub fn forget(folder: &Folder, lane: usize) -> Result<()> {
    folder.remove(&progress_name(lane)).and_then(|()| folder.remove(&done_name(lane)))
}

impl LaneProgress {
    pub fn read(folder: &Folder, name: &str) -> Result<Option<LaneProgress>> {
        let progress = folder.get(name)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        progress.map_err(|error| {
            let error = Error::data(format!("the file is damaged: {error}"));
            error.in_file(folder.path().join(name)).hint("delete it, and its lane is written again")
        })
    }

    fn save(&self, folder: &Folder, name: &str) -> Result<()> {
        folder.put(name, serde_json::to_vec(self).expect("it holds only text, numbers and lists"))
    }
}

impl Writer {
    /// Adds the lane's counts to `tally`.
    pub(super) fn write_lane(
        &self,
        lane: usize,
        tally: &mut Tally,
        observe: &mut dyn FnMut(WriteEvent),
    ) -> Result<()> {
        let (folder, lanes) = (&self.folder, self.lanes());
        let opened = OpenedFiles::default();
        let options = Options {
            rank: lane,
            world_size: lanes,
            lanes: Some(lanes),
            opened: (!self.roots.is_empty()).then(|| opened.clone()),
            ..self.options.clone()
        };
        let mut loader = Loader::new(&self.pipeline, options)?;
        self.settings.check_steps(&loader).map_err(|error| error.in_file(folder.path()))?;
        let mut progress = LaneProgress::read(folder, &progress_name(lane))?.unwrap_or_default();
        if let Some(state) = progress.state.take() {
            loader.load_state(&state, true)?;
        }
        let before = *tally;
        let mut report = |loader: &mut Loader| {
            *tally = before;
            *tally += loader.stats().tally;
            // A lane of a small data set may well be empty.
            let is_due =
                |notice: &Notice| tally.rows > before.rows || matches!(notice, Notice::Skipped(_));
            loader
                .notices()
                .into_iter()
                .filter(is_due)
                .map(WriteEvent::Notice)
                .for_each(&mut *observe);
            observe(WriteEvent::Progress(*tally));
        };
        let mut ticked = Instant::now();
        loop {
            let mut shard = ShardEncoder::new(self.manifest.format, &self.manifest.fields);
            while shard.weight() < self.settings.shard_bytes {
                let next = loader.next_batch().inspect_err(|_| report(&mut loader))?;
                let Some(record) = next else { break };
                shard.push(record).map_err(|error| super::settings::locate(error, &loader))?;
                if ticked.elapsed() >= TICK {
                    report(&mut loader);
                    self.options.poll_interrupt()?;
                    ticked = Instant::now();
                }
            }
            report(&mut loader);
            let is_last = shard.weight() < self.settings.shard_bytes;
            if shard.weight() > 0 {
                let stem = format!("part-{lane:05}-{:05}", progress.shards.len());
                let (shard, contents) = shard.finish(&stem)?;
                let mut files = shard.files.iter().zip(contents);
                files.try_for_each(|(file, content)| folder.put(&file.name, content))?;
                progress.shards.push(shard);
            }
            self.list_opened(&opened.take())?;
            progress.state = (!is_last).then(|| loader.state());
            progress.save(folder, &if is_last { done_name(lane) } else { progress_name(lane) })?;
            if is_last {
                return Ok(());
            }
        }
    }
}
