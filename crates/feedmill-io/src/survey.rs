//! Finds out what a set of files holds, from their names and the first bytes of a few.

use std::collections::BTreeMap;
use std::path::Path;

use feedmill_core::{Error, Fields, Result};

use crate::compression::Compression;
use crate::format::Format;
use crate::json;
use crate::opening::{HEAD, Reading, head};
use crate::storage::{Object, fetch_all};

/// This many local files, from the first, are looked at before a run. The rest go by their names
/// until they are reached.
const FIRST: usize = 1024;
/// So are this many more, spread over the set.
const SPREAD: usize = 64;
/// Both numbers, where each is a request.
const REMOTE: usize = 16;
/// This many of those whose names show no format are decompressed, which takes bzip2 a whole block.
const DECOMPRESSED: usize = 8;

/// The start of a file.
pub(crate) struct Head {
    pub compression: Compression,
    /// The first bytes of its content, if it is stored as it is or was decompressed.
    pub content: Option<Vec<u8>>,
}

/// Files of one format.
pub struct Survey {
    /// The files, in sorted order.
    pub objects: Vec<Object>,
    /// What they hold.
    pub format: Format,
    /// Whether the user named that format.
    pub(crate) is_named: bool,
    pub(crate) reading: Reading,
    pub(crate) heads: BTreeMap<usize, Head>,
}

impl Survey {
    /// Looks over `objects`, of which there is at least one, and leaves out a README and the like.
    ///
    /// # Errors
    /// The files are of mixed or unknown formats.
    pub fn new(
        mut objects: Vec<Object>,
        format: Option<Format>,
        reading: &Reading,
    ) -> Result<Survey> {
        let named = |object: &Object| format.or_else(|| Format::from_name(&object.path));
        let is_data = |object: &Object| !is_companion(&object.path);
        if objects.iter().any(|o| is_data(o) && named(o).is_some_and(|f| f != Format::Text)) {
            objects.retain(is_data);
        }
        let remote = objects[0].is_remote();
        let stride = objects.len().div_ceil(if remote { REMOTE } else { SPREAD });
        let looked_at = |&(index, object): &(usize, &Object)| {
            named(object).is_none_or(Format::is_scanned)
                && (index % stride == 0 || index < if remote { REMOTE } else { FIRST })
        };
        let sample: Vec<_> = objects.iter().enumerate().filter(looked_at).collect();
        let nameless =
            sample.iter().filter(|(_, object)| object.size > 0 && named(object).is_none());
        let decompressed: Vec<_> = nameless.map(|(index, _)| *index).take(DECOMPRESSED).collect();
        let heads = fetch_all(remote, &sample, |&(index, object)| {
            let start = object.read(0..HEAD as u64)?;
            let compression = Compression::sniff(&start, &object.path);
            let content = match compression {
                Compression::None => Some(start),
                _ if decompressed.contains(&index) => Some(head(object, start, HEAD)?),
                _ => None,
            };
            Ok((index, Head { compression, content }))
        })?;
        let heads: BTreeMap<_, _> = heads.into_iter().collect();
        let (is_named, reading) = (format.is_some(), reading.clone());
        let format = format.map_or_else(|| detect(&objects, &heads, &reading), Ok)?;
        Ok(Survey { objects, format, is_named, reading, heads })
    }

    /// A warning if files that are taken for plain text by their names hold JSON.
    pub fn doubt(&self) -> Option<String> {
        let (index, head) = self.heads.first_key_value()?;
        let text =
            head.content.as_deref().filter(|_| self.format == Format::Text && !self.is_named);
        let text = self.reading.encoding.to_utf8(text?);
        let line = String::from_utf8_lossy(text.split(|&byte| byte == b'\n').next()?);
        json::parse_record(&line, &Fields::NONE, self.reading.limits.depth).ok()?;
        Some(format!(
            "{} starts with a line of JSON, but is read as plain text; pass `format=\"jsonl\"`, or \
             `format=\"text\"` if that is meant",
            self.objects[*index].path.display()
        ))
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

fn detect(objects: &[Object], heads: &BTreeMap<usize, Head>, reading: &Reading) -> Result<Format> {
    let detect = |path: &Path, content| {
        Format::detect(path, content, reading.encoding).map_err(|error| error.in_file(path))
    };
    let mut found: Option<(Format, &Path)> = None;
    for (index, Object { path, .. }) in objects.iter().enumerate().filter(|(_, o)| o.size > 0) {
        let content = heads.get(&index).and_then(|head| head.content.as_deref());
        let content = content.filter(|content| !content.trim_ascii().is_empty());
        let Some(this) = detect(path, content)? else { continue };
        let first = *found.get_or_insert((this, path));
        if this != first.0 {
            return Err(mixed(first, (this, path)));
        }
    }
    match found {
        Some((format, _)) => Ok(format),
        None => Ok(detect(&objects[0].path, None)?.unwrap_or(Format::Text)),
    }
}

fn mixed(a: (Format, &Path), b: (Format, &Path)) -> Error {
    let show = |(format, path): (Format, &Path)| format!("{} is {}", path.display(), format.name());
    Error::data(format!("the files are of mixed formats: {}, but {}", show(a), show(b)))
        .hint("name one kind with a glob, such as `*.jsonl`, or set `format=`")
}
