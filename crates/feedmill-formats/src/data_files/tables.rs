//! Refuses tables whose log says which files count. Their folders keep the files of deleted and
//! rewritten rows too, so no choice of files by name is right.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result};
use feedmill_storage::{Match, Object, Reach, fetch_all, or_nothing};

use crate::format::Format;
use crate::write::{MANIFEST, Manifest};

/// A kind of table, and how its folder is known.
struct TableFormat {
    name: &'static str,
    /// The folder of the log, inside the table's folder.
    log: &'static str,
    /// Whether a file of that name in the log's folder shows that it is this log.
    is_entry: fn(&str) -> bool,
    /// The folder that the data files are in, if they have one of their own.
    data: Option<&'static str>,
}

const TABLES: [TableFormat; 5] = [
    TableFormat { name: "a Delta Lake", log: "_delta_log", is_entry: |_| true, data: None },
    TableFormat { name: "a Hudi", log: ".hoodie", is_entry: |_| true, data: None },
    TableFormat {
        name: "an Iceberg",
        log: "metadata",
        is_entry: |name| name.contains(".metadata.json"),
        data: Some("data"),
    },
    TableFormat {
        name: "a Paimon",
        log: "snapshot",
        is_entry: |name| name.starts_with("snapshot-") && !name.contains('.'),
        data: Some("bucket-"),
    },
    TableFormat {
        name: "a Lance",
        log: "_versions",
        is_entry: |name| name.ends_with(".manifest"),
        data: None,
    },
];

/// Hudi leaves a file whose name starts so in each partition's folder.
const HUDI_PARTITION: &str = ".hoodie_partition_metadata";

/// Refuses a folder or a glob that holds such a table, or reaches into one.
pub(super) fn refuse(matches: &[Match]) -> Result<()> {
    let mut unseen = BTreeMap::new();
    for found in matches.iter().filter(|found| found.reach != Reach::File) {
        refuse_listed(found)?;
        refuse_unfinished(found)?;
        add_unseen(found, &mut unseen);
    }
    let unseen: Vec<_> = unseen.into_iter().collect();
    let is_remote = unseen.iter().any(|(_, file)| file.is_remote());
    fetch_all(is_remote, &unseen, |((folder, table), file)| {
        let table = &TABLES[*table];
        // What may not be listed, as above the prefix that a key opens, is taken for no log.
        let names = or_nothing(file.names_in(&folder.join(table.log), false))?;
        match names.iter().any(|name| (table.is_entry)(name)) {
            true => Err(refusal(table, folder)),
            false => Ok(()),
        }
    })
    .map(drop)
}

/// Refuses a log that the listing has met.
fn refuse_listed(found: &Match) -> Result<()> {
    // A glob may pass a table by, on its way to other files.
    let is_data_of = |file: &Object, folder: &Path| {
        file.path.starts_with(folder)
            && (found.reach == Reach::Folder
                || Format::from_name(&file.path) == Some(Format::Parquet))
    };
    for path in &found.pruned {
        let (folder, name) = (path.parent().unwrap_or(path), name_of(path));
        let name = if name.starts_with(HUDI_PARTITION) { ".hoodie" } else { name };
        if let Some(table) = TABLES.iter().find(|table| table.log == name)
            && found.objects.iter().any(|file| is_data_of(file, folder))
        {
            return Err(refusal(table, folder));
        }
    }
    for Object { path, .. } in &found.objects {
        let folder = path.parent().unwrap_or(path);
        let name = name_of(folder);
        if let Some(table) = TABLES.iter().find(|it| it.log == name && (it.is_entry)(name_of(path)))
            // A log that is asked for by itself is plain JSON.
            && found.root != folder
        {
            return Err(refusal(table, folder.parent().unwrap_or(folder)));
        }
    }
    Ok(())
}

/// Refuses a glob over the shards of a data set that `write` has not finished.
fn refuse_unfinished(found: &Match) -> Result<()> {
    let is_number = |text: &str| text.len() >= 5 && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_shard = |file: &&Object| {
        let stem = name_of(&file.path).strip_prefix("part-").and_then(|it| it.split('.').next());
        let numbers = stem.and_then(|stem| stem.split_once('-'));
        numbers.is_some_and(|(lane, shard)| is_number(lane) && is_number(shard))
    };
    let shards = found.objects.iter().filter(|_| found.reach != Reach::Folder).filter(is_shard);
    let by_folder: BTreeMap<_, _> = shards.map(|shard| (shard.path.parent(), shard)).collect();
    let shards: Vec<_> = by_folder.into_values().collect();
    fetch_all(found.objects[0].is_remote(), &shards, |shard| {
        let Some(file) = or_nothing(shard.find(&shard.path.with_file_name(MANIFEST)))? else {
            return Ok(());
        };
        Manifest::parse(&file.read_all()?, &file.path)?.check_complete(&file.path)
    })
    .map(drop)
}

/// Adds each folder that could be a table of the matched Parquet files, and whose log the listing
/// would have missed, with the kind of table.
fn add_unseen<'a>(found: &'a Match, unseen: &mut BTreeMap<(PathBuf, usize), &'a Object>) {
    let mut last = None;
    for file in &found.objects {
        let parent = file.folder();
        if last == Some(parent) || Format::from_name(&file.path) != Some(Format::Parquet) {
            continue;
        }
        last = Some(parent);
        let (root, start) = (file.absolute(&found.root), file.absolute(parent));
        let mut child = "";
        for folder in start.ancestors() {
            let (name, is_inside) = (name_of(folder), folder.starts_with(&root));
            let is_in_data =
                |table: &TableFormat| table.data.is_some_and(|data| is_data_folder(child, data));
            if !is_inside && !is_part_of_table(child) {
                break;
            }
            for (index, table) in TABLES.iter().enumerate().filter(|_| !name.contains('=')) {
                let is_missed = match table.data {
                    Some(_) => is_in_data(table) && !(is_inside && found.reach == Reach::Folder),
                    // Lance holds no Parquet.
                    None => table.log != "_versions" && !(is_inside && found.has_seen_all),
                };
                if is_missed {
                    unseen.insert((folder.to_owned(), index), file);
                }
            }
            // Paimon's buckets are in its partitions.
            if !(name.contains('=') && is_data_folder(child, "bucket-")) {
                child = name;
            }
        }
    }
}

fn is_data_folder(name: &str, start: &str) -> bool {
    name.strip_prefix(start).is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether a table could have made a folder of this name: a partition, a date's part, or its data.
fn is_part_of_table(name: &str) -> bool {
    name.contains('=') || ["", "data", "bucket-"].iter().any(|start| is_data_folder(name, start))
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn refusal(table: &TableFormat, folder: &Path) -> Error {
    let name = table.name;
    let cause = format!(
        "this is {name} table, whose files also hold the rows that were deleted or replaced"
    );
    let help =
        "read the table with its own library, and write its rows to another folder as Parquet";
    Error::data(cause).in_file(super::or_here(folder)).hint(help)
}
