//! Decides whether what `read` is given is pages, and opens them.

use feedmill_core::{Error, Result};
use feedmill_formats::Reading;
use feedmill_page::OcrFormat;
use feedmill_storage::Object;

use super::Pages;
use super::files::recognise;
use super::manifest::Mirror;

/// What `format=` can name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PageFiles {
    Ocr(OcrFormat),
    Manifests,
}

/// Where the files that pages refer to are.
#[derive(PartialEq, Default)]
pub(crate) struct PagePlaces<'a> {
    pub textract_path: Option<&'a str>,
    pub textract_prefix: &'a str,
    pub images_path: Option<&'a str>,
    pub images_prefix: &'a str,
}

impl PagePlaces<'_> {
    /// What `objects` are, if they are OCR output, or if these places make them manifests.
    pub fn recognise(&self, objects: &[Object], reading: &Reading) -> Result<Option<PageFiles>> {
        let manifests = (*self != PagePlaces::default()).then_some(PageFiles::Manifests);
        Ok(recognise(objects, reading)?.map(PageFiles::Ocr).or(manifests))
    }

    /// Refuses any place, for files that are no pages.
    pub fn check_unused(&self) -> Result<()> {
        match *self == PagePlaces::default() {
            true => Ok(()),
            false => Err(Error::recipe(
                "`textract_path`, `images_path` and their prefixes are for pages, not this format",
            )),
        }
    }

    pub fn open(&self, objects: Vec<Object>, files: PageFiles, reading: &Reading) -> Result<Pages> {
        let mirrors = [
            Mirror { of: "textract", folder: self.textract_path, prefix: self.textract_prefix },
            Mirror { of: "images", folder: self.images_path, prefix: self.images_prefix },
        ];
        match files {
            PageFiles::Manifests => Pages::of_manifests(objects, mirrors, reading),
            PageFiles::Ocr(format)
                if *self == PagePlaces { images_path: self.images_path, ..Default::default() } =>
            {
                Ok(Pages::of_files(objects, format, self.images_path, reading))
            }
            PageFiles::Ocr(format) => Err(Error::recipe(format!(
                "`textract_path` and the prefixes are for a manifest, but this is {}",
                format.title()
            ))),
        }
    }
}
