//! Finds a page's image: where the manifest or the OCR file says, or else by the document's name.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use feedmill_core::process::PerProcess;
use feedmill_core::{Error, Result, wording};
use feedmill_formats::fatal;
use feedmill_page::Page;
use feedmill_storage::{self as storage, Folder, hide_secrets};

use super::files::named_format;
use super::{Corpus, Location, OcrResult, PageRequest, anchored, join, split, stem_and_extension};

/// A page's image.
pub struct ImageFile {
    pub path: String,
    /// Its index in a file that holds the whole document.
    pub page: Option<usize>,
    /// Whether it is read with the page. If not, that is left to a step that needs it.
    pub fetched: bool,
    /// That index, where only the file can tell if it holds this page alone or the whole document.
    pub page_if_many: Option<usize>,
}

pub struct ImageFinder {
    /// `images_path`, below which images lie as their documents do.
    pub folder: Option<String>,
    /// Whether an image that a manifest names is read with its page.
    pub fetches_named: bool,
    /// The folder that the names of listed documents start from.
    root: String,
    /// What each document is called, with and without the extension of what was scanned.
    titles: HashSet<String>,
    listings: PerProcess<Mutex<HashMap<String, Arc<LazyListing>>>>,
}

/// A folder is listed once, by whoever needs it first.
type LazyListing = OnceLock<Result<Option<Listing>>>;

/// The images in a folder, by the stem and the page that each name can be read as.
type Listing = HashMap<(String, Option<usize>), Vec<String>>;

fn is_image(extension: &str) -> bool {
    matches!(extension, "png" | "jpg" | "jpeg" | "tif" | "tiff" | "webp" | "bmp" | "gif")
}

fn is_tiff(name: &str) -> bool {
    matches!(stem_and_extension(name).1.as_str(), "tif" | "tiff")
}

/// Whether this is the name of something that OCR reads.
pub fn is_scan(name: &str) -> bool {
    let extension = stem_and_extension(name).1;
    is_image(&extension) || extension == "pdf"
}

/// The path of what was scanned, as far as the path of its OCR output tells: `a/b.pdf` for
/// `a/b.pdf/consolidated.json` and `a/b.pdf.json`, and `a/b` for `a/b.alto.xml`.
fn title(mut path: &str) -> &str {
    while path.contains('.') && named_format(split(path).1).is_some() {
        match stem_and_extension(split(path).1) {
            (_, extension) if extension.is_empty() => break,
            ("consolidated", _) if !split(path).0.is_empty() => return split(path).0,
            (_, extension) => path = &path[..path.len() - extension.len() - 1],
        }
    }
    path
}

fn stem(title: &str) -> &str {
    if is_scan(title) { stem_and_extension(title).0 } else { title }
}

/// The stems and pages that `name-P` and `name-NNNN-P` can be read as. `NNNN` is the counter that
/// pdf2image adds, which starts with a zero, so that `report-2020-2` is no page of `report`.
fn readings(stem: &str) -> impl Iterator<Item = (&str, Option<usize>)> {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let paged = stem.rsplit_once('-').filter(|(_, page)| digits(page));
    let paged = paged.and_then(|(rest, page)| Some((rest, Some(page.parse().ok()?))));
    let counted = paged.and_then(|(rest, page)| {
        let (rest, counter) = rest.rsplit_once('-')?;
        (counter.len() >= 4 && counter.starts_with('0') && digits(counter)).then_some((rest, page))
    });
    [Some((stem, None)), paged, counted].into_iter().flatten()
}

impl ImageFinder {
    pub fn new(folder: Option<&str>, root: &str, documents: &[OcrResult]) -> ImageFinder {
        let titles = documents.iter().map(|document| title(&document.name));
        ImageFinder {
            folder: folder.map(anchored),
            fetches_named: true,
            root: anchored(root),
            titles: titles.flat_map(|title| [title, stem(title)]).map(String::from).collect(),
            listings: PerProcess::new(),
        }
    }

    /// The images in `folder` whose names can be read as `stem` and `page`.
    fn candidates(&self, folder: &str, stem: &str, page: Option<usize>) -> Result<Vec<String>> {
        let mut listings = self.listings.lock().unwrap_or_else(PoisonError::into_inner);
        let listing = Arc::clone(listings.entry(folder.into()).or_default());
        drop(listings);
        let listing = listing.get_or_init(|| list(folder)).as_ref().map_err(Error::clone)?;
        if let Some(listing) = listing {
            return Ok(listing.get(&(stem.into(), page)).cloned().unwrap_or_default());
        }
        // A web server lists nothing, so the usual names are tried. Page 0 has none.
        if page == Some(0) {
            return Ok(Vec::new());
        }
        let stems = page.map_or(vec![stem.into()], |page| {
            vec![format!("{stem}-{page}"), format!("{stem}-0001-{page}")]
        });
        for name in ["png", "jpg", "jpeg", "tif", "tiff"]
            .iter()
            .flat_map(|extension| stems.iter().map(move |stem| format!("{stem}.{extension}")))
        {
            if storage::find(Path::new(&join(folder, &name))).map_err(fatal)?.is_some() {
                return Ok(vec![name]);
            }
        }
        Ok(Vec::new())
    }

    /// The image of the page at `index` of what is called `title`, whose images are in `folder`.
    fn by_name(
        &self,
        folder: &str,
        title: &str,
        pages: &[Page],
        index: usize,
    ) -> Result<Option<(String, Option<usize>)>> {
        let holds_page = |name: &String| pages.len() == 1 || is_tiff(name);
        if let Some(named) = &pages[index].image {
            let name = named.rsplit(['/', '\\']).next().unwrap_or(named).to_owned();
            let shares = |page: &&Page| page.image == pages[index].image;
            let alone = pages.iter().filter(shares).count() == 1;
            let found = self.candidates(folder, stem_and_extension(&name).0, None)?;
            if found.contains(&name) && (alone || is_tiff(&name)) {
                let page = (!alone).then(|| pages[..index].iter().filter(shares).count());
                return Ok(Some((name, page)));
            }
        }
        let ((above, name), is_pdf) = (split(title), stem_and_extension(title).1 == "pdf");
        let whole = |name: String| Some((name, (pages.len() > 1).then_some(index)));
        let mut same_stem = self.candidates(folder, stem(name), None)?;
        same_stem.retain(holds_page);
        if same_stem.iter().any(|other| other == name) {
            return Ok(whole(name.into()));
        }
        // An image that is a document of its own is no page of this one.
        let is_own = |other: &String| !self.titles.contains(&join(above, other));
        let mut numbered = self.candidates(folder, stem(name), Some(index + 1))?;
        numbered.retain(is_own);
        same_stem.retain(|other| is_own(other) && (numbered.is_empty() || !is_pdf));
        // `a-1.png` is left to the document `a-1` if `a` has an image of its own name.
        let is_claimed = |other: &String| self.titles.contains(&join(above, stem(other)));
        numbered.retain(|other| same_stem.is_empty() || !is_claimed(other));
        if !numbered.is_empty() {
            let zeroth = self.candidates(folder, stem(name), Some(0))?;
            if let Some(first) = zeroth.into_iter().find(|other| !is_claimed(other)) {
                let cause = format!("`{first}` shows that the images may count from 0, not 1");
                return Err(Error::data(cause).hint(
                    "number them from 1, as ImageMagick does with `-scene 1`, or name each in a \
                     manifest's `source-ref`",
                ));
            }
        }
        let page = index + 1;
        let rival = |image: &str| {
            let others = readings(stem_and_extension(image).0).filter(|r| r.0 != stem(name));
            others.map(|(other, _)| join(above, other)).find(|other| self.titles.contains(other))
        };
        let ambiguous =
            |cause| Err(Error::data(cause).hint("name it in a manifest's `source-ref`"));
        match (&same_stem[..], &numbered[..]) {
            ([], []) => Ok(None),
            ([only], []) => Ok(whole(only.clone())),
            ([], [only]) => match rival(only) {
                Some(other) => {
                    ambiguous(format!("`{only}` may be page {page}, or belong to `{other}`"))
                }
                None => Ok(Some((only.clone(), None))),
            },
            _ => {
                let all = same_stem.iter().chain(&numbered).map(String::as_str);
                ambiguous(format!("the image of page {page} may be {}", wording::list(all, "or")))
            }
        }
    }
}

/// The images in a folder, unless it is of a kind that cannot be listed.
fn list(folder: &str) -> Result<Option<Listing>> {
    let Ok(folder) = Folder::new(folder) else { return Ok(None) };
    let mut listing = Listing::new();
    for (name, _) in folder.entries("").map_err(fatal)? {
        let (stem, extension) = stem_and_extension(&name);
        // A folder may be named after the image that it holds the result for.
        let is_folder = || !folder.is_remote() && folder.path().join(&name).is_dir();
        if is_image(&extension) && !is_folder() {
            for (stem, page) in readings(stem) {
                listing.entry((stem.into(), page)).or_default().push(name.clone());
            }
        }
    }
    Ok(Some(listing))
}

impl Corpus {
    /// The image of the page at `index`. It is an error if there is none and the user said where.
    pub fn scan_of(
        &self,
        request: &PageRequest,
        pages: &[Page],
        index: usize,
    ) -> Result<Option<ImageFile>> {
        let (finder, document) = (&self.finder, &self.documents[request.document]);
        let (title_of_document, page) = (title(&document.name), index + 1);
        let is_pdf = |path: &&String| stem_and_extension(path).1 == "pdf";
        if let Some(path) = request.image.as_ref().filter(|path| !is_pdf(path)) {
            let (one_of_many, tiff) = (pages.len() > 1, is_tiff(&hide_secrets(path)));
            if one_of_many && request.page.is_none() && !tiff {
                let cause =
                    format!("`source-ref` is one image, but there are {} pages", pages.len());
                return Err(Error::data(cause).hint("give each page a line, with its `page-num`"));
            }
            return Ok(Some(ImageFile {
                path: path.clone(),
                page: (one_of_many && request.page.is_none()).then_some(index),
                fetched: finder.fetches_named,
                page_if_many: (one_of_many && request.page.is_some() && tiff).then_some(index),
            }));
        }
        let folder = match (&finder.folder, &document.stored) {
            (Some(folder), _) => join(folder, split(title_of_document).0.trim_start_matches('/')),
            (None, Location::Listed(_)) => join(&finder.root, split(title_of_document).0),
            (None, Location::At(path)) => split(title(&hide_secrets(path))).0.into(),
        };
        match finder.by_name(&folder, title_of_document, pages, index)? {
            Some((name, page)) => Ok(Some(ImageFile {
                path: join(&folder, &name),
                page,
                fetched: true,
                page_if_many: pages[index].scanned_as.filter(|_| page.is_none() && is_tiff(&name)),
            })),
            None if finder.folder.is_none() => Ok(None),
            None => {
                let (stem, folder) = (stem(split(title_of_document).1), hide_secrets(&folder));
                let alone =
                    if pages.len() == 1 { format!("`{stem}.png`, ") } else { String::new() };
                Err(Error::data(format!("the image of page {page} is missing from {folder}"))
                    .with_help(format!(
                        "it is looked for as {alone}`{stem}-{page}.png` and \
                         `{stem}-0001-{page}.png`, with any image's extension"
                    )))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_the_path_of_what_was_scanned() {
        for (path, expected) in [
            ("a/b.pdf/consolidated.json", "a/b.pdf"),
            ("a/b.pdf/consolidated.json.gz", "a/b.pdf"),
            ("b.v2.png.json", "b.v2.png"),
            ("a.x/b.alto.xml", "a.x/b"),
            ("a.x/12.json", "a.x/12"),
            ("a/b.pdf", "a/b.pdf"),
        ] {
            assert_eq!(title(path), expected);
        }
    }
}
