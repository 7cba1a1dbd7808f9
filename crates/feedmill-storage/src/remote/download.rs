//! Downloads a range of a file, going on from the broken byte, and only while the file is the same.

use std::ops::Range;

use feedmill_core::Result;
use futures_util::StreamExt;

use super::{RangeBody, RemoteFile, unreadable};
use crate::errors::resized;
use crate::fetch_all;
use crate::net::{
    FailureKind, PendingRequest, RequestFailure, RequestResult, SILENCE, retrying, spawn, within,
};

/// A longer range is cut into requests of this many bytes, which run side by side.
const PART_BYTES: u64 = 8 << 20;

/// A server that knows no ranges sends the file from its start each time. That is accepted for
/// files up to this size.
const MOST_WITHOUT_RANGES: u64 = 64 << 20;

pub type Download = PendingRequest<Result<Vec<u8>>>;

impl RemoteFile {
    /// Downloads a `range` that lies inside the file.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let starts = range.clone().step_by(PART_BYTES as usize);
        let parts: Vec<_> = starts.map(|start| start..range.end.min(start + PART_BYTES)).collect();
        let mut parts = fetch_all(true, &parts, |part| self.start(part.clone())?.wait().flatten())?;
        Ok(if parts.len() == 1 { parts.swap_remove(0) } else { parts.concat() })
    }

    /// Starts the download of a `range` that is not empty.
    pub fn start(&self, range: Range<u64>) -> Result<Download> {
        let file = self.clone();
        spawn(async move {
            let mut bytes = Vec::new();
            while range.start + (bytes.len() as u64) < range.end {
                let rest = range.start + bytes.len() as u64..range.end;
                let more = retrying(file.site.name(), || file.attempt(rest.clone())).await;
                let more = more.map_err(|failure| unreadable(&*file.site, &file.key, failure))?;
                if bytes.is_empty() { bytes = more } else { bytes.extend(more) }
            }
            Ok(bytes)
        })
    }

    /// The bytes of `range`, or those that came before the connection broke, if any did.
    async fn attempt(&self, range: Range<u64>) -> RequestResult<Vec<u8>> {
        let body = self.site.get(&self.key, range.clone()).await;
        let RangeBody { stat, start: mut at, mut chunks } =
            body.map_err(|failure| match failure.kind {
                FailureKind::Missing => changed("the file was deleted mid-run"),
                FailureKind::BeyondEnd => changed("the file was shortened mid-run"),
                _ => failure,
            })?;
        if stat.size != self.stat.size {
            return Err(changed(&resized(self.stat.size, stat.size)));
        } else if stat.version.zip(self.stat.version.as_ref()).is_some_and(|(is, was)| is != *was) {
            return Err(changed("the file was replaced mid-run"));
        } else if at > range.start || (at < range.start && stat.size > MOST_WITHOUT_RANGES) {
            let cause = "the server does not send the ranges of the file that are asked for";
            return Err(RequestFailure::fatal(cause).hint("download the file first"));
        }
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        while at < range.end {
            let too_soon = || Err(RequestFailure::transient("the answer ends too soon"));
            let next = within(SILENCE, chunks.next()).await;
            let chunk = match next.and_then(|chunk| chunk.unwrap_or_else(too_soon)) {
                Err(_) if !bytes.is_empty() => break,
                chunk => chunk?,
            };
            let inside = |offset: u64| offset.saturating_sub(at).min(chunk.len() as u64) as usize;
            bytes.extend_from_slice(&chunk[inside(range.start)..inside(range.end)]);
            at += chunk.len() as u64;
        }
        Ok(bytes)
    }
}

fn changed(cause: &str) -> RequestFailure {
    RequestFailure::fatal(cause).hint("the files must stay as they are while a run reads them")
}
