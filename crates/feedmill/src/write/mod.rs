//! Writes a pipeline's records as a data set that `read` opens.
//!
//! The data is dealt into lanes, as for training, and each lane is written apart from the others by
//! whoever takes it. Its shards are a pure function of the recipe, so writers need no lock: one that
//! repeats another's work stores the same bytes. After each shard the lane's loader state is saved
//! beside it, and the writer that finds all lanes done completes the manifest.

mod claims;
mod lane;
mod opened;
mod settings;
mod stamp;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use feedmill_core::{Error, Result};
use feedmill_engine::Options;
pub use feedmill_formats::write::ShardFormat;
use feedmill_formats::write::{MANIFEST, Manifest, OWN_FILES, Shard};
use feedmill_op::Tally;
use feedmill_op::report::Notice;
use feedmill_op::source::FileStamps;
use feedmill_storage::{Folder, fetch_all, watching};

use self::lane::{LaneProgress, done_name};
use self::settings::WriteSettings;
pub(crate) use self::settings::{digest as digest_value, digest_record, tokens};
use crate::Pipeline;

/// Where and how a data set is written.
#[derive(Clone, Debug)]
pub struct Target {
    /// A local folder, or one in a bucket.
    pub folder: String,
    /// The shards' format.
    pub format: ShardFormat,
    /// About how many bytes of values a shard holds, before compression.
    pub shard_bytes: u64,
    /// The most records to write.
    pub take: Option<u64>,
}

impl Target {
    /// The usual size of a shard.
    pub const SHARD_BYTES: u64 = 256 << 20;
}

/// What a writer tells its caller on the way.
pub enum WriteEvent {
    /// The counts of this call so far, a few times a second and at the end of each lane.
    Progress(Tally),
    /// A warning, or a skipped record.
    Notice(Notice),
}

/// How a data set stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The lanes that it is written in.
    pub lanes: usize,
    /// Those that other ranks have yet to finish. With none, the data set is complete.
    pub lanes_left: usize,
    /// Its shards, once it is complete.
    pub shards: u64,
    /// Its records, once it is complete.
    pub records: u64,
    /// The size of its shards, once it is complete.
    pub bytes: u64,
}

/// One process's part in writing a data set.
pub struct Writer {
    pipeline: Pipeline,
    options: Options,
    folder: Folder,
    manifest: Manifest,
    settings: WriteSettings,
    /// For a cache, the [`FileStamps::roots`] of its steps.
    roots: Vec<PathBuf>,
}

impl Writer {
    /// Starts a data set in a folder that is new or empty, or takes up the one that is there.
    ///
    /// A last step `batch` is left out, since a data set holds records. The lanes are those of
    /// `options`, else those of the data set, else the world size.
    ///
    /// # Errors
    /// The folder holds other files, or a data set of another recipe. It is then left as it is.
    pub fn begin(pipeline: &Pipeline, options: Options, target: &Target) -> Result<Writer> {
        Writer::begin_stamped(pipeline, options, target, None)
    }

    /// As [`Writer::begin`]. With the `stamps` of the pipeline's files, it also refuses a data set
    /// that is older than they are.
    pub(crate) fn begin_stamped(
        pipeline: &Pipeline,
        options: Options,
        target: &Target,
        stamps: Option<&FileStamps>,
    ) -> Result<Writer> {
        watching(options.interrupt.clone(), || {
            // Any number of ranks can share the lanes, since none waits for another.
            Options { lanes: None, ..options.clone() }.check()?;
            Options { rank: 0, world_size: 1, ..options.clone() }.check()?;
            let folder = Folder::new(&target.folder)?;
            let mut pipeline = settings::of_records(pipeline, target.take)?;
            let vocabulary = settings::suit_format(&mut pipeline, target.format)?;
            let found = find_manifest(&folder)?;
            settings::check_apart(&pipeline.steps, &target.folder)?;
            let first_order = found.as_ref().is_some_and(WriteSettings::has_first_order);
            let options = Options { first_order, one_order: false, ..options };
            let trial = settings::FirstRecords::run(&pipeline, &options, target)?;
            let manifest = match found {
                Some(manifest) => manifest,
                None => {
                    let created =
                        folder.create(MANIFEST, trial.manifest(vocabulary, stamps)?.to_bytes());
                    // Another rank may have been first, and even have cleared up under this one.
                    match read_manifest(&folder) {
                        Ok(Some(manifest)) => manifest,
                        found => return created.and(found).and(Err(vanished(&folder))),
                    }
                }
            };
            let settings =
                trial.agree(&manifest, stamps).map_err(|error| error.in_file(folder.path()))?;
            let roots = stamps.map_or(Vec::new(), |stamps| stamps.roots.clone());
            Ok(Writer { pipeline, options, folder, manifest, settings, roots })
        })
    }

    /// The number of lanes.
    pub fn lanes(&self) -> usize {
        self.settings.lanes
    }

    /// The lanes of all ranks that are not done yet.
    pub fn lanes_left(&self) -> Result<Vec<usize>> {
        watching(self.options.interrupt.clone(), || {
            let there: HashSet<_> =
                self.folder.entries(OWN_FILES)?.into_iter().map(|e| e.0).collect();
            let left = (0..self.lanes()).filter(|&lane| !there.contains(&done_name(lane)));
            // In this order, because the notes are deleted after the manifest is completed.
            Ok(if self.completed()?.is_some() { Vec::new() } else { left.collect() })
        })
    }

    /// Writes what is left of this rank's lanes, and completes the data set if all are then done.
    pub fn write(&self, mut observe: impl FnMut(WriteEvent)) -> Result<Summary> {
        let Options { rank, world_size, .. } = self.options;
        watching(self.options.interrupt.clone(), || {
            let mut tally = Tally::default();
            for lane in self.lanes_left()?.into_iter().filter(|lane| lane % world_size == rank) {
                self.unless_completed(self.write_lane(lane, &mut tally, &mut observe))?;
            }
            self.finish()
        })
    }

    fn finish(&self) -> Result<Summary> {
        let summary = Summary { lanes: self.lanes(), ..Summary::default() };
        let lanes_left = self.lanes_left()?.len();
        if lanes_left > 0 {
            return Ok(Summary { lanes_left, ..summary });
        }
        if self.completed()?.is_none() {
            self.unless_completed(self.complete())?;
        }
        let Manifest { shards, .. } = self.completed()?.ok_or_else(|| vanished(&self.folder))?;
        let sizes: HashMap<_, _> = self.folder.entries("")?.into_iter().collect();
        check_files(&shards, &self.folder, &sizes)
            .map_err(|error| error.hint("delete the folder, and write it again"))?;
        let mut notes = self.folder.entries(OWN_FILES)?;
        notes.retain(|(name, _)| name != MANIFEST && !name.starts_with(opened::LISTS));
        // Credentials may allow writing and not deleting, and what is left misleads no reader.
        let _ = fetch_all(self.folder.is_remote(), &notes, |(name, _)| self.folder.remove(name));
        let _ = self.folder.sweep();
        Ok(Summary {
            shards: shards.len() as u64,
            records: shards.iter().map(|shard| shard.records).sum(),
            bytes: shards.iter().flat_map(|shard| &shard.files).map(|file| file.bytes).sum(),
            ..summary
        })
    }

    /// Lists the shards of all lanes in the manifest. A lane that has lost one is started afresh.
    fn complete(&self) -> Result<()> {
        let (folder, lanes) = (&self.folder, Vec::from_iter(0..self.lanes()));
        let sizes: HashMap<_, _> = folder.entries("")?.into_iter().collect();
        let shards = fetch_all(folder.is_remote(), &lanes, |&lane| {
            let done =
                LaneProgress::read(folder, &done_name(lane))?.ok_or_else(|| vanished(folder))?;
            if let Err(error) = check_files(&done.shards, folder, &sizes) {
                lane::forget(folder, lane)?;
                return Err(error.hint("run the write again to make it anew"));
            }
            Ok(done.shards)
        })?;
        let mut manifest = self.manifest.clone();
        (manifest.complete, manifest.shards) = (true, shards.concat());
        folder.put(MANIFEST, manifest.to_bytes())
    }

    fn completed(&self) -> Result<Option<Manifest>> {
        Ok(read_manifest(&self.folder)?.filter(|manifest| manifest.complete))
    }

    /// A writer that completes the data set clears up under any other that is still at work.
    fn unless_completed(&self, result: Result<()>) -> Result<()> {
        result.or_else(|error| match error.kind() {
            feedmill_core::ErrorKind::Data if matches!(self.completed(), Ok(Some(_))) => Ok(()),
            _ => Err(error),
        })
    }
}

/// Whether a data set has been begun in `folder`.
pub(crate) fn is_begun(folder: &str) -> Result<bool> {
    Ok(read_manifest(&Folder::new(folder)?)?.is_some())
}

/// Whether `folder` holds a complete data set.
pub(crate) fn is_complete(folder: &str) -> Result<bool> {
    Ok(read_manifest(&Folder::new(folder)?)?.is_some_and(|manifest| manifest.complete))
}

/// Checks that each file of `shards` has its size among the `sizes` of those in `folder`.
fn check_files(shards: &[Shard], folder: &Folder, sizes: &HashMap<String, u64>) -> Result<()> {
    let mut files = shards.iter().flat_map(|shard| &shard.files);
    files.try_for_each(|file| file.check(folder.path(), sizes.get(&file.name).copied()))
}

fn read_manifest(folder: &Folder) -> Result<Option<Manifest>> {
    let parse = |bytes: Vec<u8>| Manifest::parse(&bytes, &folder.path().join(MANIFEST));
    folder.get(MANIFEST)?.map(parse).transpose()
}

/// The folder's manifest, or `None` if the folder is empty but for hidden files.
fn find_manifest(folder: &Folder) -> Result<Option<Manifest>> {
    // In this order, because another rank stores the manifest before any shard.
    let (entries, manifest) = (folder.entries("")?, read_manifest(folder)?);
    match entries.iter().find(|(name, _)| !name.starts_with('.') && name != "lost+found") {
        Some((name, _)) if manifest.is_none() => {
            let error = Error::recipe(format!("the folder is not empty: it holds `{name}`"));
            Err(error.in_file(folder.path()).hint("write to a new or an empty folder"))
        }
        _ => Ok(manifest),
    }
}

fn vanished(folder: &Folder) -> Error {
    Error::data("files were deleted from the folder while it was written").in_file(folder.path())
}
