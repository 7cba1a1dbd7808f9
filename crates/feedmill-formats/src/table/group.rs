//! One Parquet row group as the crate's reader takes it, with each decompressed page checked first.

use std::io;

use feedmill_core::Limits;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::claims::check_strings;
use super::levels::longest_row;
use super::pages::PageBytes;
use crate::budget::MemoryBudget;

/// About what the crate holds for each item of a list: its two levels, and a number or a view.
const ITEM_BYTES: u64 = 16;

/// The rows of a column are measured once its pages have had this many items.
const UNMEASURED_ITEMS: u64 = 16 << 20;

pub(super) struct CheckedRowGroup<'a> {
    pub file: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
    pub pages: &'a PageBytes,
    pub limits: Limits,
}

impl RowGroups for CheckedRowGroup<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (chunk, pages) = (self.group.column(leaf), self.pages.clone());
        let reader = SerializedPageReader::new(pages.clone().into(), chunk, self.num_rows(), None)?;
        let column = chunk.column_descr_ptr();
        let limits = self.limits;
        let checked = CheckedPages { reader, column, pages, limits, items: 0, open_row: 0 };
        Ok(Box::new(OneChunk(Some(checked))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file
    }
}

struct OneChunk(Option<CheckedPages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}

/// The pages of one column.
struct CheckedPages {
    reader: SerializedPageReader<PageBytes>,
    column: ColumnDescPtr,
    pages: PageBytes,
    limits: Limits,
    /// The items of the pages so far.
    items: u64,
    /// The items of the row that the last page left open, once rows are being measured.
    open_row: u64,
}

impl CheckedPages {
    /// Refuses a page of lists that holds a row too large to be unpacked.
    fn check_rows(&mut self, page: &Page) -> io::Result<()> {
        let deepest = self.column.max_rep_level();
        self.items += u64::from(page.num_values());
        if deepest == 0 || (self.items < UNMEASURED_ITEMS && self.column.type_length() <= 16) {
            return Ok(());
        }
        let size = ITEM_BYTES.max(self.column.type_length().max(0) as u64);
        let longest = longest_row(page, deepest, &mut self.open_row);
        MemoryBudget::new(&self.limits).spend(longest, size).map_err(io::Error::other)
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.reader.get_next_page()? else { return Ok(None) };
        let checked =
            check_strings(&page, &self.column, self.limits).and_then(|()| self.check_rows(&page));
        self.pages.noting_limit(checked)?;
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

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
