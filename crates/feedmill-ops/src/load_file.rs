//! The op that replaces a path by the file's bytes.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use feedmill_core::{Error, Limits, Name, Result, Value};
use feedmill_op::source::{OpenedFiles, Origin, Source};
use feedmill_op::{Builder, Context, FolderPath, Keys, Quoted, builds, declare};
use feedmill_storage::{Object, expand_home, hide_secrets, is_url};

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

builds!(LoadFile, |op, builder| {
    if op.root.is_none() && builder.source.is_none() {
        return Err(unknown_root());
    }
    let root = Root::new(op.root.as_ref(), builder);
    let keys = Keys { input: op.key.clone(), output: op.key };
    map_field(keys, PLAIN, move |paths, cx| load(paths, &root, cx))
});

fn load(value: &Value, root: &Root, cx: &Context) -> Result<Value> {
    match value {
        Value::Text(path) => root.find(path, cx)?.read_all().map(Value::Bytes),
        // A table's column may hold some files and only the paths of others.
        Value::Bytes(bytes) if str::from_utf8(bytes).is_err() => Ok(value.clone()),
        Value::List(items) => {
            items.iter().map(|item| load(item, root, cx)).collect::<Result<_>>().map(Value::List)
        }
        Value::Record(file) if let Some(bytes @ Value::Bytes(_)) = file.get("bytes") => {
            Ok(bytes.clone())
        }
        Value::Record(file) if let Some(path) = file.get("path") => load(path, root, cx),
        other => Err(Error::data(format!("expected a path, found {}", other.describe()))),
    }
}

fn unknown_root() -> Error {
    Error::recipe("here it is not known which file a record is from")
        .hint("pass `root`, or put this step in the pipeline that has the `read`")
}

/// Where paths count from.
pub(crate) struct Root {
    given: Option<PathBuf>,
    source: Option<Arc<dyn Source>>,
    /// The working directory at the start. A later change of it must not move the root.
    base: PathBuf,
    limits: Limits,
    /// What is told of each file, and a folder that holds them all.
    opened: Option<OpenedFiles>,
    top: Arc<Path>,
}

fn absolute(folder: PathBuf, base: &Path) -> PathBuf {
    if folder.to_str().is_some_and(is_url) { folder } else { base.join(folder) }
}

impl Root {
    pub fn new(given: Option<&FolderPath>, builder: &mut Builder) -> Root {
        let base = std::env::current_dir().unwrap_or_default();
        let given = given.map(|FolderPath(folder)| absolute(expand_home(folder).into(), &base));
        let top = given.clone().unwrap_or_else(|| builder.recorded.stamps.folder.clone());
        builder.recorded.stamps.roots.push(top.clone());
        let (source, opened) = (builder.source.clone(), builder.opened.clone());
        Root { given, source, base, limits: builder.limits, opened, top: top.into() }
    }

    /// The folder for the record at hand.
    fn folder(&self, cx: &Context) -> Result<PathBuf> {
        if let Some(folder) = &self.given {
            return Ok(folder.clone());
        }
        let source = self.source.as_ref().ok_or_else(unknown_root)?;
        let lost = || Error::recipe("the record is from no file").hint("pass `root`");
        // With a number, no lines are counted.
        let origin = Origin { file: cx.file.ok_or_else(lost)?, numbered: true, at: 1 };
        let folder = source.locate(origin).path.parent().map(PathBuf::from).unwrap_or_default();
        Ok(absolute(folder, &self.base))
    }

    /// The file that the record at hand means by `path`.
    pub fn find(&self, path: &str, cx: &Context) -> Result<Object> {
        let folder = &self.folder(cx)?;
        let refuse = |problem: &str| {
            let (path, folder) = (hide_secrets(path), hide_secrets(&folder.to_string_lossy()));
            Error::data(format!("{} {problem} {folder}", Quoted(&path)))
                .hint("`root` names the folder that holds the files")
        };
        let place = within(path, folder).ok_or_else(|| refuse("leads out of"))?;
        let file = feedmill_storage::find(&place)?;
        if let Some(opened) = &self.opened {
            opened.note(&self.top, &place, file.as_ref());
        }
        let file = file.ok_or_else(|| refuse("is no file in"))?;
        if !file.is_remote() && !stays_within(&place, folder) {
            return Err(refuse("is a link that leads out of"));
        } else if file.size > self.limits.record_bytes {
            return Err(self.limits.large_record().within(Quoted(path)));
        }
        Ok(file)
    }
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
