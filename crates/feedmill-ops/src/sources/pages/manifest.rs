//! SageMaker manifests: JSON lines that refer to Textract results, their pages and their images.

use std::collections::HashMap;
use std::ops::ControlFlow;

use feedmill_core::{Error, Fields, Record, Result, Value};
use feedmill_formats::{Files, Format, Framing, Reading, Survey, is_fatal};
use feedmill_op::Tally;
use feedmill_op::source::{Origin, Source, scan};
use feedmill_storage::{Object, fetch_all, hide_secrets, is_url};

use super::cache::find_parts;
use super::images::ImageFinder;
use super::{Location, OcrResult, PageRequest, Pages, WorkItem, anchored, join, split};

/// About how many bytes Textract writes for a page.
const PAGE_BYTES: u64 = 256 << 10;

/// How many documents are looked at to learn their usual size.
const SAMPLES: usize = 16;

/// Where the files that a manifest refers to are, if not where it says.
pub struct Mirror<'a> {
    /// "textract" or "images", as in the names of `read`'s arguments.
    pub of: &'static str,
    pub folder: Option<&'a str>,
    /// The start of the keys that the folder stands for.
    pub prefix: &'a str,
}

impl Mirror<'_> {
    /// The path that `reference` stands for in a manifest that lies in `home`, and its name.
    fn resolve(&self, reference: &str, home: &str) -> Result<(String, String)> {
        let (of, shown) = (self.of, hide_secrets(reference));
        let Some(folder) = self.folder else {
            return Ok(match reference.split_once("://").filter(|_| is_url(reference)) {
                Some((scheme, rest)) => {
                    (format!("{}://{rest}", scheme.to_ascii_lowercase()), key(&shown).into())
                }
                // What a remote file says must not reach into local files.
                None if std::path::Path::new(reference).is_absolute() && !is_url(home) => {
                    (reference.into(), reference.into())
                }
                None => (join(home, reference.trim_start_matches('/')), reference.into()),
            });
        };
        let prefix = if is_url(self.prefix) { key(self.prefix) } else { self.prefix };
        let prefix = prefix.trim_matches('/');
        let rest = match is_url(reference) {
            false => reference,
            true => key(reference)
                .strip_prefix(prefix)
                .filter(|rest| prefix.is_empty() || rest.starts_with('/'))
                .ok_or_else(|| {
                    Error::data(format!("`{shown}` is not under the `{of}_prefix`, `{prefix}`"))
                })?,
        };
        let names: Vec<_> = rest.split(['/', '\\']).filter(|n| !matches!(*n, "" | ".")).collect();
        if names.contains(&"..") {
            return Err(Error::data(format!("`{shown}` leads out of `{of}_path`")));
        }
        Ok((join(folder, &names.join("/")), names.join("/")))
    }
}

/// What follows the bucket or the host in a URL.
fn key(url: &str) -> &str {
    url.splitn(4, '/').nth(3).unwrap_or_default()
}

struct ManifestReader<'a> {
    mirrors: [Mirror<'a>; 2],
    documents: Vec<OcrResult>,
    /// The document at each path that a line has asked one page of.
    paged: HashMap<String, usize>,
}

impl ManifestReader<'_> {
    fn request(&mut self, fields: Record, home: &str, item: usize) -> Result<PageRequest> {
        let textract = reference(&fields, "textract-ref")?
            .ok_or_else(|| Error::data("the line has no `textract-ref`"))?;
        let (path, name) = self.mirrors[0].resolve(textract, home)?;
        let page = page_number(&fields).map_err(|error| error.within(hide_secrets(&path)))?;
        let image = reference(&fields, "source-ref")?;
        let image = image.map(|image| self.mirrors[1].resolve(image, home)).transpose()?;
        let next = self.documents.len();
        let document = page.map_or(next, |_| *self.paged.entry(path.clone()).or_insert(next));
        match self.documents.get_mut(document) {
            Some(known) => known.last_item = item,
            None => {
                self.documents.push(OcrResult { name, stored: Location::At(path), last_item: item })
            }
        }
        Ok(PageRequest { document, page, image: image.map(|(path, _)| path), fields })
    }
}

fn reference<'a>(fields: &'a Record, name: &str) -> Result<Option<&'a str>> {
    match fields.get(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::Text(text)) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
        Some(other) => Err(Error::data(format!("`{name}` holds {}, not text", other.describe()))),
    }
}

fn page_number(fields: &Record) -> Result<Option<usize>> {
    let value = fields.get("page-num").unwrap_or(&Value::Null);
    let number = match value {
        Value::Null => return Ok(None),
        Value::Int(number) => usize::try_from(*number).ok(),
        // pandas writes a column with gaps as floats.
        Value::Float(number) if number.is_nan() => return Ok(None),
        Value::Float(number) if number.fract() == 0.0 => Some(*number as usize),
        Value::Text(digits) => digits.trim().parse().ok(),
        _ => None,
    };
    number.filter(|&number| number > 0).map(Some).ok_or_else(|| {
        Error::data(format!("`page-num` holds {}, but pages count from 1", value.describe()))
    })
}

impl Pages {
    /// The pages that the manifests `objects` list. A bad line is reported in its turn.
    pub(super) fn of_manifests(
        objects: Vec<Object>,
        mirrors: [Mirror; 2],
        reading: &Reading,
    ) -> Result<Pages> {
        let survey = Survey::new(objects, Some(Format::JsonLines), reading)?;
        let (manifests, lines) =
            (survey.objects.clone(), Files::new(survey, Framing::Line, &Default::default())?);
        let home = |manifest: &Object| anchored(split(&manifest.path.to_string_lossy()).0);
        let homes: Vec<_> = manifests.iter().map(home).collect();
        let folders = [0, 1].map(|at| mirrors[at].folder.map(anchored));
        let mirrors = [0, 1].map(|at| Mirror { folder: folders[at].as_deref(), ..mirrors[at] });
        let mut reader = ManifestReader { mirrors, documents: Vec::new(), paged: HashMap::new() };
        let mut items = Vec::new();
        scan::<()>(&lines, &lines.layout(), &Fields::ALL, |piece, _| {
            // Lines are counted from the piece's first, since asking for each would read the file.
            let (mut line, mut counted) = (0, 0);
            for entry in &piece.entries {
                line = match line {
                    0 => lines.locate(Origin::of(piece, entry)).position.map_or(1, |at| at.1),
                    _ if entry.line > 0 => entry.line,
                    _ => {
                        let between = &piece.data[counted..entry.bytes.start];
                        line + between.iter().filter(|&&byte| byte == b'\n').count() as u64
                    }
                };
                counted = entry.bytes.start;
                let row = lines.decode((piece, entry), &Fields::ALL, &mut Tally::default());
                let request =
                    row.and_then(|row| reader.request(row.record, &homes[piece.file], items.len()));
                items.push(WorkItem { file: piece.file, line, weight: PAGE_BYTES, request });
            }
            piece.broken.clone().map_or(Ok(ControlFlow::Continue(())), Err)
        })?;
        weigh(&mut items, &reader.documents)?;
        let mut finder = ImageFinder::new(folders[1].as_deref(), "", &reader.documents);
        // With a copy of the results alone, the images may be out of reach and not be wanted.
        finder.fetches_named = folders[0].is_none() || folders[1].is_some();
        Ok(Pages::new(manifests, None, reader.documents, items, finder, reading))
    }
}

/// Gives each whole document the mean size of a few. To ask for all would be a request each.
fn weigh(items: &mut [WorkItem], documents: &[OcrResult]) -> Result<()> {
    let is_whole = |item: &&mut WorkItem| item.request.as_ref().is_ok_and(|r| r.page.is_none());
    let whole: Vec<_> = items.iter_mut().filter(is_whole).collect();
    let sample = whole.iter().step_by(whole.len().div_ceil(SAMPLES).max(1));
    let paths: Vec<_> = sample
        .filter_map(|item| match &documents[item.document()?].stored {
            Location::At(path) => Some(path.as_str()),
            Location::Listed(_) => None,
        })
        .collect();
    let sizes = fetch_all(paths.iter().any(|path| is_url(path)), &paths, |path| {
        let parts =
            find_parts(path).or_else(|e| if is_fatal(&e) { Err(e) } else { Ok(Vec::new()) });
        Ok(parts?.iter().map(|part| part.size).sum::<u64>())
    })?;
    let mean = sizes.iter().sum::<u64>() / sizes.len().max(1) as u64;
    whole.into_iter().for_each(|item| item.weight = mean.max(1));
    Ok(())
}
