//! OCR files that a glob or a folder names, among which their images may lie.

use feedmill_core::{Error, Result};
use feedmill_formats::Reading;
use feedmill_op::source::{common_folder, name_in};
use feedmill_page::OcrFormat;
use feedmill_storage::Object;

use super::images::{ImageFinder, is_scan};
use super::{Location, OcrResult, PageRequest, Pages, WorkItem, split, stem_and_extension};

/// The bytes of content that show a file's format.
const HEAD: usize = 8 << 10;

/// The number of a part of a job's output. Textract names those `1`, `2` and so on.
pub fn part_number(name: &str) -> Option<u64> {
    name.parse().ok().filter(|_| !name.starts_with(['0', '+']))
}

/// The format that a file with this name would have, if it were OCR output.
pub fn named_format(name: &str) -> Option<OcrFormat> {
    let (stem, extension) = stem_and_extension(name);
    match extension.as_str() {
        "gz" | "zst" | "bz2" | "xz" => named_format(stem),
        "json" => Some(OcrFormat::Textract),
        "hocr" | "html" | "htm" | "xhtml" => Some(OcrFormat::Hocr),
        "alto" | "xml" => Some(OcrFormat::Alto),
        "tsv" => Some(OcrFormat::Tesseract),
        _ => part_number(name).map(|_| OcrFormat::Textract),
    }
}

fn file_name(object: &Object) -> std::borrow::Cow<'_, str> {
    object.path.file_name().unwrap_or_default().to_string_lossy()
}

fn kind(object: &Object) -> Option<OcrFormat> {
    named_format(&file_name(object))
}

/// The format of the OCR output among `objects`, if the first that may be some is.
pub fn recognise(objects: &[Object], reading: &Reading) -> Result<Option<OcrFormat>> {
    let may_be = |object: &&Object| object.size > 0 && kind(object).is_some();
    let Some(first) = objects.iter().find(may_be) else { return Ok(None) };
    let Some(format) = OcrFormat::detect(&reading.text_head(first, HEAD)?) else { return Ok(None) };
    match objects.iter().filter(may_be).find(|other| kind(other) != kind(first)) {
        None => Ok(Some(format)),
        Some(other) => Err(Error::data(format!(
            "the files are of mixed formats: {} is {}, but {} is not",
            first.path.display(),
            format.title(),
            other.path.display()
        ))
        .hint("name one kind with a glob, or set `format=`")),
    }
}

impl Pages {
    /// The documents among `objects`. Their images are in the folder `images`, or else beside them.
    pub fn of_files(
        mut objects: Vec<Object>,
        format: OcrFormat,
        images: Option<&str>,
        reading: &Reading,
    ) -> Pages {
        // Engines write text, PDFs and their other formats beside it. A file whose name says
        // nothing is taken only where no name says more.
        let tests: [&dyn Fn(&Object) -> bool; 3] =
            [&|o| kind(o) == Some(format), &|o| kind(o).is_some(), &|o| !is_scan(&file_name(o))];
        if let Some(test) = tests.into_iter().find(|test| objects.iter().any(test)) {
            objects.retain(test);
        }
        let number = |object: &Object| part_number(&file_name(object));
        let one_job = |a: &Object, b: &Object| {
            number(a).and(number(b)).is_some() && a.path.parent() == b.path.parent()
        };
        objects.chunk_by_mut(one_job).for_each(|parts| parts.sort_by_key(number));
        let root = root(&objects).to_owned();
        let (mut documents, mut items, mut file) = (Vec::new(), Vec::new(), 0);
        for (document, parts) in objects.chunk_by(one_job).enumerate() {
            let (name, stored) =
                (name_in(&root, &parts[0]), Location::Listed(file..file + parts.len()));
            let name = if number(&parts[0]).is_some() { split(&name).0.into() } else { name };
            documents.push(OcrResult { name, stored, last_item: document });
            let weight = parts.iter().map(|part| part.size).sum::<u64>().max(1);
            let request = Ok(PageRequest { document, ..PageRequest::default() });
            items.push(WorkItem { file, line: 0, weight, request });
            file += parts.len();
        }
        let finder = ImageFinder::new(images, &root.to_string_lossy(), &documents);
        Pages::new(objects, Some(format), documents, items, finder, reading)
    }
}

/// The folder that holds all documents, of which some are folders themselves.
fn root(objects: &[Object]) -> &std::path::Path {
    let folder = common_folder(objects);
    let is_its_own = |object: &Object| {
        let name = file_name(object);
        object.path.parent() == Some(folder)
            && (name.starts_with("consolidated.json") || part_number(&name).is_some())
    };
    if objects.iter().any(is_its_own) { folder.parent().unwrap_or(folder) } else { folder }
}
