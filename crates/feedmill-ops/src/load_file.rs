//! The op that replaces a path by the file's bytes.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use feedmill_core::{Error, Limits, Name, Result, Value};
use feedmill_op::source::{OpenedFiles, Origin, Source};
use feedmill_op::{FolderPath, Keys, Quoted, builds, declare};
use feedmill_storage::{expand_home, hide_secrets, is_url};

use crate::closures::{PLAIN, map_field};

declare! {
    /// Replaces a path, or a list of paths, by the file's bytes.
    ///
    /// A path counts from `root`, and may not lead out of it. A file that is missing makes its record
    /// a bad one. A state does not notice if the files' content changes.
    ///
    /// Example: `read("photos/metadata.jsonl", format="jsonl") | load_file("file_name")`
    LoadFile as "load_file" {
        /// The field. It may also hold a Hugging Face `{bytes, path}` record.
        key: Name,
        /// A folder or a bucket's URL; by default, the folder of the file that the record is in.
        root: Option<FolderPath> = "None",
    }
}

/// Where paths count from.
enum Root {
    Folder(PathBuf),
    BesideRecord(Arc<dyn Source>),
}

struct Opener {
    limits: Limits,
    /// What is told of each file, and a folder that holds them all.
    opened: Option<OpenedFiles>,
    top: Arc<Path>,
}

builds!(LoadFile, |op, builder| {
    let root = match (op.root, &builder.source) {
        (Some(FolderPath(folder)), _) => Root::Folder(expand_home(&folder).into()),
        (None, Some(source)) => Root::BesideRecord(Arc::clone(source)),
        (None, _) => {
            return Err(Error::recipe("here it is not known which file a record is from")
                .hint("pass `root`, or put this step in the pipeline that has the `read`"));
        }
    };
    // A later change of the working directory must not move the root.
    let base = std::env::current_dir().unwrap_or_default();
    let absolute = move |folder: PathBuf| {
        if folder.to_str().is_some_and(is_url) { folder } else { base.join(folder) }
    };
    let top = match &root {
        Root::Folder(folder) => absolute(folder.clone()),
        Root::BesideRecord(_) => builder.recorded.stamps.folder.clone(),
    };
    builder.recorded.stamps.roots.push(top.clone());
    let opener = Opener { limits: builder.limits, opened: builder.opened.clone(), top: top.into() };
    map_field(Keys { input: op.key.clone(), output: op.key }, PLAIN, move |paths, cx| {
        let folder = match &root {
            Root::Folder(folder) => folder.clone(),
            Root::BesideRecord(source) => {
                let lost = || Error::recipe("the record is from no file").hint("pass `root`");
                // With a number, no lines are counted.
                let origin = Origin { file: cx.file.ok_or_else(lost)?, numbered: true, at: 1 };
                source.locate(origin).path.parent().map(PathBuf::from).unwrap_or_default()
            }
        };
        load(paths, &absolute(folder), &opener)
    })
});

fn load(value: &Value, folder: &Path, opener: &Opener) -> Result<Value> {
    match value {
        Value::Text(path) => read(path, folder, opener).map(Value::Bytes),
        Value::List(items) => {
            let each = items.iter().map(|item| load(item, folder, opener));
            each.collect::<Result<_>>().map(Value::List)
        }
        Value::Record(file) if let Some(bytes @ Value::Bytes(_)) = file.get("bytes") => {
            Ok(bytes.clone())
        }
        Value::Record(file) if let Some(path) = file.get("path") => load(path, folder, opener),
        other => Err(Error::data(format!("expected a path, found {}", other.describe()))),
    }
}

fn read(path: &str, folder: &Path, Opener { limits, opened, top }: &Opener) -> Result<Vec<u8>> {
    let refuse = |problem: &str| {
        let (path, folder) = (hide_secrets(path), hide_secrets(&folder.to_string_lossy()));
        Error::data(format!("{} {problem} {folder}", Quoted(&path)))
            .hint("`root` names the folder that holds the files")
    };
    let place = within(path, folder).ok_or_else(|| refuse("leads out of"))?;
    let file = feedmill_storage::find(&place)?;
    if let Some(opened) = opened {
        opened.note(top, &place, file.as_ref());
    }
    let file = file.ok_or_else(|| refuse("is no file in"))?;
    if !file.is_remote() && !stays_within(&place, folder) {
        return Err(refuse("is a link that leads out of"));
    } else if file.size > limits.record_bytes {
        return Err(limits.large_record().within(Quoted(path)));
    }
    file.read_all()
}

/// The place of `path` below `folder`, if its spelling keeps it there.
fn within(path: &str, folder: &Path) -> Option<PathBuf> {
    let below = match Path::new(path).strip_prefix(folder) {
        Ok(below) => below,
        Err(_) if is_url(path) => return None,
        Err(_) => Path::new(path),
    };
    let mut names = Vec::new();
    for part in below.components() {
        match part {
            Component::Normal(name) => names.push(name),
            Component::CurDir => {}
            Component::ParentDir => _ = names.pop()?,
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(names.into_iter().fold(folder.into(), |place: PathBuf, name| place.join(name)))
}

/// Whether the local file at `place` lies in `folder` once links are followed. The hub's cache links each
/// file of a repository's snapshot to one of its blobs.
fn stays_within(place: &Path, folder: &Path) -> bool {
    let (Ok(target), Ok(folder)) = (place.canonicalize(), folder.canonicalize()) else {
        return false;
    };
    let snapshots = folder.ancestors().find(|it| it.ends_with("snapshots"));
    target.starts_with(&folder)
        || snapshots.is_some_and(|it| target.starts_with(it.with_file_name("blobs")))
}
