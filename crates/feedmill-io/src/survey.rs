//! Finds out what a set of files holds, from their names and the first bytes of a few.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::path::Path;

use feedmill_core::{Error, Result};

use crate::compression::Compression;
use crate::format::Format;
use crate::storage::{Object, fetch_all, unreadable};

/// This many local files, from the first, are looked at before a run; the rest go by their names.
const SNIFFED: usize = 1024;
/// The content of this many, spread over the set, is checked for what would be misread.
const CHECKED: usize = 64;
/// The same, where each is a request.
const CHECKED_REMOTE: usize = 16;
/// The bytes of content in a head.
const HEAD: u64 = 4096;
/// The stored bytes that give a head, since zstd yields nothing before the end of its first block.
const PACKED_HEAD: u64 = 136 << 10;

/// The start of a file.
pub(crate) struct Head {
    pub compression: Compression,
    /// The first bytes of its content, if more than its compression was asked.
    pub content: Option<Vec<u8>>,
}

/// Files of one format.
pub struct Survey {
    /// The files, in sorted order.
    pub objects: Vec<Object>,
    /// What they hold.
    pub format: Format,
    pub(crate) heads: BTreeMap<usize, Head>,
}

impl Survey {
    /// Looks over `objects`, of which there is at least one, and leaves out a README and the like.
    ///
    /// # Errors
    /// The files are of mixed or unknown formats.
    pub fn new(mut objects: Vec<Object>, format: Option<Format>) -> Result<Survey> {
        let named = |object: &Object| format.or_else(|| Format::from_name(&object.path));
        let is_data = |object: &Object| !is_companion(&object.path);
        if objects.iter().any(|o| is_data(o) && named(o).is_some_and(|f| f != Format::Text)) {
            objects.retain(is_data);
        }
        let remote = objects[0].is_remote();
        let stride = objects.len().div_ceil(if remote { CHECKED_REMOTE } else { CHECKED });
        let looked_at = |&(index, object): &(usize, &Object)| {
            named(object).is_none_or(Format::is_scanned)
                && (index % stride == 0 || index < if remote { CHECKED_REMOTE } else { SNIFFED })
        };
        let sample: Vec<_> = objects.iter().enumerate().filter(looked_at).collect();
        let heads = fetch_all(remote, &sample, |&(index, object)| {
            Ok((index, head(object, index % stride == 0 || named(object).is_none())?))
        })?;
        let heads: BTreeMap<_, _> = heads.into_iter().collect();
        let format = format.map_or_else(|| detect(&objects, &heads), Ok)?;
        Ok(Survey { objects, format, heads })
    }
}

/// Whether this is a file that is left beside data, and is none itself.
pub fn is_companion(path: &Path) -> bool {
    const NAMES: [&str; 9] = [
        "readme",
        "readme.md",
        "readme.txt",
        "license",
        "license.txt",
        "thumbs.db",
        "desktop.ini",
        "_metadata",
        "_common_metadata",
    ];
    path.file_name().is_some_and(|name| NAMES.iter().any(|other| name.eq_ignore_ascii_case(other)))
}

fn detect(objects: &[Object], heads: &BTreeMap<usize, Head>) -> Result<Format> {
    let mut found: Option<(Format, &Path)> = None;
    for (index, Object { path, .. }) in objects.iter().enumerate().filter(|(_, o)| o.size > 0) {
        let content = heads.get(&index).and_then(|head| head.content.as_deref());
        let Some(this) = Format::detect(path, content)? else { continue };
        let first = *found.get_or_insert((this, path));
        if this != first.0 {
            return Err(mixed(first, (this, path)));
        }
    }
    match found {
        Some((format, _)) => Ok(format),
        None => Ok(Format::detect(&objects[0].path, None)?.unwrap_or(Format::Text)),
    }
}

/// A file's compression, and with `deep` its first bytes. Damage is left for the run to report.
fn head(object: &Object, deep: bool) -> Result<Head> {
    let packed = Compression::from_name(&object.path) != Compression::None;
    let mut stored = object.read(0..if deep && packed { PACKED_HEAD } else { HEAD })?;
    let compression = Compression::sniff(&stored, &object.path);
    if !deep {
        return Ok(Head { compression, content: None });
    }
    if compression != Compression::None && !packed && object.size > HEAD {
        stored.extend(object.read(HEAD..PACKED_HEAD)?);
    }
    let reader = compression.reader(Cursor::new(stored));
    let mut content = Vec::new();
    let _ = reader.map_err(|e| unreadable(&object.path, &e))?.take(HEAD).read_to_end(&mut content);
    Ok(Head { compression, content: Some(content) })
}

fn mixed(a: (Format, &Path), b: (Format, &Path)) -> Error {
    let show = |(format, path): (Format, &Path)| format!("{} is {}", path.display(), format.name());
    Error::data(format!("the files are of mixed formats: {}, but {}", show(a), show(b)))
        .hint("name one kind with a glob, such as `*.jsonl`, or set `format=`")
}
