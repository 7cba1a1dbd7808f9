//! One Parquet row group as the crate's reader takes it, with each decompressed page checked first.

use feedmill_core::Limits;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::claims::check_strings;
use super::pages::Pages;

pub(super) struct Group<'a> {
    pub file: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
    pub pages: &'a Pages,
    pub limits: Limits,
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (chunk, pages) = (self.group.column(leaf), self.pages.clone());
        let reader = SerializedPageReader::new(pages.clone().into(), chunk, self.num_rows(), None)?;
        let column = chunk.column_descr_ptr();
        Ok(Box::new(OneChunk(Some(Checked { reader, column, pages, limits: self.limits }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file
    }
}

struct OneChunk(Option<Checked>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}

/// The pages of one column.
struct Checked {
    reader: SerializedPageReader<Pages>,
    column: ColumnDescPtr,
    pages: Pages,
    limits: Limits,
}

impl PageReader for Checked {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.reader.get_next_page()? else { return Ok(None) };
        self.pages.noting_limit(check_strings(&page, &self.column, self.limits))?;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.reader.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.reader.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.reader.at_record_boundary()
    }

    fn supports_deferred_dictionary(&self) -> bool {
        self.reader.supports_deferred_dictionary()
    }

    fn take_deferred_dictionary(&mut self) -> Result<Option<Page>> {
        self.reader.take_deferred_dictionary()
    }
}

impl Iterator for Checked {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
