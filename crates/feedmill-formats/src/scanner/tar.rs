//! Finds WebDataset's samples: runs of tar members whose names agree up to the first dot.
//!
//! A sample belongs to the range that holds the header of the member before it. Damage joins the
//! samples on its two sides into one bad record, since either may have lost a member to it.

use std::io::Read;
use std::ops::Range;

use feedmill_core::Error;

use super::Scanner;
use crate::piece::Entry;
use crate::tar_members::{BLOCK, TarItem, item_at};

impl<R: Read> Scanner<R> {
    /// What starts at the scan's place; [`TarItem::Short`] only at the end of the file.
    fn next_tar_item(&mut self) -> TarItem {
        loop {
            match item_at(&self.buffer, self.at) {
                TarItem::Short(needed) if self.holds(needed) => {}
                item => return item,
            }
        }
    }

    /// Passes over the sample of the first member whose header is in `range`.
    pub(super) fn enter_tar(&mut self, range: Range<u64>) {
        self.owner = u64::MAX;
        while self.offset() < range.end {
            self.at = match self.next_tar_item() {
                TarItem::Member(member)
                    if member.key().is_some()
                        && self.base + member.header as u64 >= range.start =>
                {
                    self.owner = 0;
                    self.next_sample(u64::MAX);
                    self.faults.clear();
                    return;
                }
                TarItem::Member(member) if member.next() < self.buffer.len() => member.next(),
                TarItem::Zeros | TarItem::Damage => self.at + BLOCK,
                _ => return,
            };
        }
    }

    pub(super) fn next_sample(&mut self, end: u64) -> Option<Entry> {
        let (mut start, mut key, mut fault) = (None, None::<Vec<u8>>, None);
        let mut closed = false;
        while start.is_some() || self.owner < end {
            if start.is_none() {
                self.begin();
            }
            let item = self.next_tar_item();
            let next = match &item {
                TarItem::Member(member) => {
                    if let Some((own, _)) = member.key() {
                        if key.as_ref().is_some_and(|key| key != own) {
                            break;
                        }
                        (key, self.owner) = (Some(own.into()), self.base + member.header as u64);
                        start.get_or_insert(self.at);
                    }
                    member.next()
                }
                TarItem::Damage => {
                    let cause = format!("the tar header at byte {} is damaged", self.offset() + 1);
                    (key, fault) = (None, fault.or(Some(Error::data(cause))));
                    start.get_or_insert(self.at);
                    self.at + BLOCK
                }
                TarItem::Zeros => self.at + BLOCK,
                TarItem::Short(needed) => *needed,
            };
            if let Some(next) = self.reach(next) {
                (self.at, closed) = (next, matches!(item, TarItem::Zeros));
                continue;
            }
            self.owner = u64::MAX;
            if self.failure.is_some() {
                return None;
            }
            // Without the zeros that close an archive, there may have been more members.
            if !closed || self.buffer[self.at..].iter().any(|&byte| byte != 0) {
                fault = Some(Error::data("the tar archive is truncated at this sample"));
                start.get_or_insert(self.at);
            }
            self.at = self.buffer.len();
            break;
        }
        Some(self.numbered(start?..self.at, fault.map(|fault| fault.hint("copy the file again"))))
    }
}
