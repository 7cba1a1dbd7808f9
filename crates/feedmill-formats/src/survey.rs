//! Finds out what a set of files holds, from their names and the first bytes of a few.

use std::collections::BTreeMap;

use feedmill_core::{Error, Result, wording};
use feedmill_storage::{Object, fetch_all};

use crate::compression::Compression;
use crate::file_names::refuse_by_name;
use crate::format::Format;
use crate::opening::{HEAD, Reading, head};
use crate::source_code::is_source_code;

/// This many local files, from the first, are looked at before a run. The rest go by their names
/// until they are reached.
const FIRST: usize = 1024;
/// This many more files, spread over the set, are looked at too.
const SPREAD: usize = 64;
/// This replaces both numbers for remote files, where each look is a request.
const REMOTE: usize = 16;
/// This many files whose names show no format are decompressed, which costs bzip2 a whole block.
const DECOMPRESSED: usize = 8;

/// The start of a file.
pub(crate) struct FileHead {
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
    /// The few files among them that are something else, and what. Each is one bad record.
    pub strays: BTreeMap<usize, Error>,
    /// Whether the user named that format.
    pub(crate) is_named: bool,
    pub(crate) reading: Reading,
    pub(crate) heads: BTreeMap<usize, FileHead>,
}

impl Survey {
    /// Looks over `objects`, of which there is at least one.
    ///
    /// # Errors
    /// The files are of mixed or unknown formats.
    pub fn new(objects: Vec<Object>, format: Option<Format>, reading: &Reading) -> Result<Survey> {
        let named = |object: &Object| format.or_else(|| Format::from_name(&object.path));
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
            Ok((index, FileHead { compression, content }))
        })?;
        let mut heads: BTreeMap<_, _> = heads.into_iter().collect();
        let (is_named, reading) = (format.is_some(), reading.clone());
        let (format, strays) = match format {
            Some(format) => (format, unreadable_among(&objects, format)),
            None => detect(&objects, &heads, &reading)?,
        };
        // A reader refuses the whole set for a head that it is shown, and else only that file.
        heads.retain(|index, _| !strays.contains_key(index));
        Ok(Survey { objects, format, strays, is_named, reading, heads })
    }
}

/// The files whose names show that they have no reader, if others are named for `format`.
fn unreadable_among(objects: &[Object], format: Format) -> BTreeMap<usize, Error> {
    if !objects.iter().any(|object| Format::from_name(&object.path) == Some(format)) {
        return BTreeMap::new();
    }
    let refusal =
        |(index, object): (usize, &Object)| Some((index, refuse_by_name(&object.path).err()?));
    objects.iter().enumerate().filter_map(refusal).collect()
}

/// A format, and the indexes of its files.
type FormatGroup = (Format, Vec<usize>);

/// The format of most files, and the strays among them.
fn detect(
    objects: &[Object],
    heads: &BTreeMap<usize, FileHead>,
    reading: &Reading,
) -> Result<(Format, BTreeMap<usize, Error>)> {
    let (mut groups, mut strays) = (Vec::<FormatGroup>::new(), BTreeMap::new());
    for (index, Object { path, .. }) in objects.iter().enumerate().filter(|(_, o)| o.size > 0) {
        let content = heads.get(&index).and_then(|head| head.content.as_deref());
        let content = content.filter(|content| !content.trim_ascii().is_empty());
        match Format::detect(path, content, reading.encoding) {
            Ok(None) => {}
            Ok(Some(format)) => match groups.iter_mut().find(|group| group.0 == format) {
                Some(group) => group.1.push(index),
                None => groups.push((format, vec![index])),
            },
            // An error with advice is about a file that is meant as data, as is a known name.
            Err(error) if error.help().is_some() || Format::from_name(path).is_some() => {
                return Err(error.in_file(path));
            }
            Err(error) => {
                strays.insert(index, error);
            }
        }
    }
    let main = groups.iter().max_by_key(|group| group.1.len());
    if let Some((&index, error)) = strays.first_key_value()
        && main.is_none_or(|main| main.1.len() < strays.len())
    {
        let help = main.map(|main| advice(objects, main, &groups));
        return Err(error.clone().in_file(&objects[index].path).with_help(help));
    }
    let Some((format, members)) = main else {
        let path = &objects[0].path;
        let format = Format::detect(path, None, reading.encoding).map_err(|it| it.in_file(path))?;
        return Ok((format.unwrap_or(Format::Text), strays));
    };
    let is_code = |&index: &usize| is_source_code(&objects[index].path);
    let are_code = || 2 * members.iter().filter(|index| is_code(index)).count() > members.len();
    for (own, places) in groups.iter().filter(|group| group.0 != *format) {
        // Where a file is a record, a few others are strays. A shard may hold as much as the rest.
        let is_stray = match format {
            Format::Images => *own == Format::Text,
            _ => *own == Format::Images || are_code(),
        };
        if !is_stray || places.len() >= members.len() {
            return Err(mixed(objects, [(*format, members[0]), (*own, places[0])], &groups));
        }
        let cause = format!("the file is {}, while the others are {}", own.name(), format.name());
        let error =
            Error::data(cause).with_help(format!("`format={:?}` leaves it out", format.name()));
        strays.extend(places.iter().map(|&index| (index, error.clone())));
    }
    Ok((*format, strays))
}

fn mixed(objects: &[Object], mut examples: [(Format, usize); 2], groups: &[FormatGroup]) -> Error {
    examples.sort_by_key(|example| example.1);
    let [a, b] =
        examples.map(|(format, at)| format!("{} is {}", objects[at].path.display(), format.name()));
    // Beside tars or images, a table usually just describes them.
    let weight = |(format, places): &&FormatGroup| {
        let bytes: u64 = places.iter().map(|&at| objects[at].size).sum();
        (*format == Format::WebDataset || (*format == Format::Images && places.len() > 10), bytes)
    };
    let help = groups.iter().max_by_key(weight).map(|group| advice(objects, group, groups));
    Error::data(format!("the files are of mixed formats: {a}, but {b}")).with_help(help)
}

/// How to read only the files of `group`. `format=` goes by names, so it needs them to tell.
fn advice(objects: &[Object], group: &FormatGroup, groups: &[FormatGroup]) -> String {
    let (format, places) = group;
    let shows = |at: usize, format| Format::from_name(&objects[at].path) == Some(format);
    let do_names_tell = groups.iter().all(|group| group.1.iter().all(|&at| shows(at, group.0)));
    let files = wording::count(places.len() as u64, "file");
    match do_names_tell {
        true => format!("`format={:?}` reads only the {files} of that format", format.name()),
        false => "name the files of one format with a glob, or with a list of paths".into(),
    }
}
