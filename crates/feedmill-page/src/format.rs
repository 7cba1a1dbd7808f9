//! The OCR formats, and how each is recognised.

use feedmill_core::text::{self, BOM, has_cr_ends};
use feedmill_core::{Error, Result};
use memchr::memmem::find;

use crate::{Page, alto, hocr, textract, tsv};

/// What an OCR engine wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OcrFormat {
    /// Amazon Textract's JSON.
    Textract,
    /// HTML with the classes of hOCR.
    Hocr,
    /// ALTO XML, of any version.
    Alto,
    /// Tesseract's table of tab-separated values.
    Tesseract,
}

/// The first key of a response, as the service, its SDKs or a sorting writer put it.
const TEXTRACT_KEYS: &[&str] = &[
    "AnalyzeDocumentModelVersion\"",
    "AnalyzeExpenseModelVersion\"",
    "AnalyzeIDModelVersion\"",
    "BlockType\"",
    "Blocks\"",
    "DetectDocumentTextModelVersion\"",
    "DocumentMetadata\"",
    "ExpenseDocuments\"",
    "IdentityDocuments\"",
    "JobStatus\"",
];

impl OcrFormat {
    /// What the format is called.
    pub fn title(self) -> &'static str {
        match self {
            OcrFormat::Textract => "Textract JSON",
            OcrFormat::Hocr => "hOCR",
            OcrFormat::Alto => "ALTO",
            OcrFormat::Tesseract => "Tesseract TSV",
        }
    }

    /// The format of a file that starts with `head`, if it is one of these.
    pub fn detect(head: &[u8]) -> Option<OcrFormat> {
        let head = without_mark(head).trim_ascii_start();
        let has = |text: &str| find(head, text.as_bytes()).is_some();
        match head.first()? {
            b'{' | b'[' => {
                let key = &head[memchr::memchr(b'"', head)? + 1..];
                let starts = TEXTRACT_KEYS.iter().any(|known| key.starts_with(known.as_bytes()));
                let wrapped = key.starts_with(b"ResponseMetadata\"") && has("\"DocumentMetadata\"");
                (starts || wrapped).then_some(OcrFormat::Textract)
            }
            b'<' if has("<alto") || has(":alto ") => Some(OcrFormat::Alto),
            b'<' => (has("ocr_page") || has("ocr-system")).then_some(OcrFormat::Hocr),
            _ => tsv::has_header(head).then_some(OcrFormat::Tesseract),
        }
    }

    /// The pages of a document in UTF-8, in order. Only Textract writes one as several `parts`.
    ///
    /// # Errors
    /// The document is damaged or incomplete, or is the record of a job that did not succeed.
    pub fn parse(self, parts: &[&[u8]]) -> Result<Vec<Page>> {
        let parts: Vec<_> = parts.iter().map(|part| without_mark(part)).collect();
        parts.iter().try_for_each(|part| match part.trim_ascii() {
            [] => Err(Error::data("the file is empty")),
            start => text::check_start(start),
        })?;
        let parse = match self {
            OcrFormat::Textract => return textract::parse(&parts),
            OcrFormat::Hocr => hocr::parse,
            OcrFormat::Alto => alto::parse,
            OcrFormat::Tesseract => tsv::parse,
        };
        let mut pages = Vec::new();
        for part in parts {
            let text = text::utf8(part)?;
            let found = if has_cr_ends(part) { parse(&text::with_lf(text)) } else { parse(text) };
            pages.extend(found?);
        }
        match pages.is_empty() {
            true => Err(Error::data(format!("there is no page of {} in it", self.title()))),
            false => Ok(pages),
        }
    }
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}
