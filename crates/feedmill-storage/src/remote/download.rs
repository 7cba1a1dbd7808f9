//! Downloads a range of a file, going on from the broken byte, and only while the file is the same.

use std::ops::Range;

use feedmill_core::Result;
use futures_util::StreamExt;

use super::failure::{Failure, Kind, Outcome};
use super::retry::Attempts;
use super::runtime::{Task, spawn};
use super::{Body, Location, http, unreadable};
use crate::{fetch_all, resized};

/// A longer range is cut into requests of this many bytes, which run side by side.
const PART_BYTES: u64 = 8 << 20;

/// A server that knows no ranges sends each from the file's start. Up to this size that is borne.
const MOST_WITHOUT_RANGES: u64 = 64 << 20;

pub type Download = Task<Result<Vec<u8>>>;

impl Location {
    /// A `range` that lies inside the file.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let starts = range.clone().step_by(PART_BYTES as usize);
        let parts: Vec<_> = starts.map(|start| start..range.end.min(start + PART_BYTES)).collect();
        let mut parts = fetch_all(true, &parts, |part| self.start(part.clone())?.wait().flatten())?;
        Ok(if parts.len() == 1 { parts.swap_remove(0) } else { parts.concat() })
    }

    /// Starts the download of a `range` that is not empty.
    pub(super) fn start(&self, range: Range<u64>) -> Result<Download> {
        let file = self.clone();
        spawn(async move {
            file.download(range)
                .await
                .map_err(|failure| unreadable(&*file.site, &file.key, failure))
        })
    }

    async fn download(&self, range: Range<u64>) -> Outcome<Vec<u8>> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        let mut attempts = Attempts::new(self.site.name())?;
        loop {
            let had = bytes.len();
            let rest = range.start + had as u64..range.end;
            let Err(failure) = attempts.make(self.append(rest, &mut bytes)).await else {
                return Ok(bytes);
            };
            if bytes.len() > had {
                attempts.advanced();
            }
            attempts.recover(failure).await?;
        }
    }

    /// One attempt, which keeps what it got even if it fails.
    async fn append(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> Outcome<()> {
        let body = self.site.get(&self.key, range.clone()).await;
        let Body { stat, start: mut at, mut chunks } =
            body.map_err(|failure| match failure.kind {
                Kind::Missing => changed("the file was deleted mid-run"),
                Kind::BeyondEnd => changed("the file was shortened mid-run"),
                _ => failure,
            })?;
        if stat.size != self.stat.size {
            return Err(changed(&resized(self.stat.size, stat.size)));
        } else if stat.version.zip(self.stat.version.as_ref()).is_some_and(|(is, was)| is != *was) {
            return Err(changed("the file was replaced mid-run"));
        } else if at > range.start || (at < range.start && stat.size > MOST_WITHOUT_RANGES) {
            let cause = "the server does not send the ranges of the file that are asked for";
            return Err(Failure::fatal(cause).hint("download the file first"));
        }
        while at < range.end {
            let cut = || Err(Failure::new(Kind::Passing(None), "the answer ends too soon"));
            let chunk = http::within(http::SILENCE, chunks.next()).await?.unwrap_or_else(cut)?;
            let inside = |offset: u64| offset.saturating_sub(at).min(chunk.len() as u64) as usize;
            bytes.extend_from_slice(&chunk[inside(range.start)..inside(range.end)]);
            at += chunk.len() as u64;
        }
        Ok(())
    }
}

fn changed(cause: &str) -> Failure {
    Failure::fatal(cause).hint("the files must stay as they are while a run reads them")
}
