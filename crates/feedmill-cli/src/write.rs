//! `feedmill run --out`.

use std::time::{Duration, Instant};

use clap::Args;
use feedmill::write::{Event, ShardFormat, Summary, Target, Writer};
use feedmill::{Options, Pipeline, Tally};
use feedmill_core::wording::count;
use indicatif::ProgressBar;

use crate::run::{details, offer_skipping, tell_notice};
use crate::{Failure, tell};

#[derive(Args)]
pub struct Out {
    /// Write the records as a data set into this folder, which may be in a bucket
    #[arg(long, value_name = "DIR", conflicts_with = "print")]
    out: Option<String>,
    /// The shards' format: parquet, jsonl, jsonl.gz, jsonl.zst or npy
    #[arg(long, default_value = "parquet", requires = "out")]
    format: ShardFormat,
    /// About how many bytes a shard holds, before compression
    #[arg(long, value_name = "N", default_value_t = Target::SHARD_BYTES, requires = "out")]
    shard_bytes: u64,
}

impl Out {
    pub fn target(&self, take: Option<u64>) -> Option<Target> {
        let Out { format, shard_bytes, .. } = *self;
        self.out.clone().map(|folder| Target { folder, format, shard_bytes, take })
    }
}

pub fn execute(pipeline: &Pipeline, options: Options, target: &Target) -> Result<(), Failure> {
    let (started, errors, mut tally) = (Instant::now(), options.errors, Tally::default());
    let progress = ProgressBar::new_spinner();
    progress.enable_steady_tick(Duration::from_millis(100));
    let observe = |event| match event {
        Event::Notice(notice) => progress.suspend(|| tell_notice(notice)),
        Event::Progress(now) => {
            tally = now;
            progress.set_message(throughput(&now, started));
        }
    };
    let written = Writer::begin(pipeline, options, target).and_then(|writer| writer.write(observe));
    progress.finish_and_clear();
    let Summary { lanes, lanes_left, shards, records, bytes } =
        written.map_err(|error| offer_skipping(error, errors))?;
    tell(if tally.rows > 0 {
        throughput(&tally, started)
    } else {
        "nothing was left to write".into()
    });
    details(&tally).into_iter().for_each(|line| tell(format_args!("  {line}")));
    let folder = &target.folder;
    tell(match lanes_left {
        0 => {
            let (records, shards) = (count(records, "record"), count(shards, "shard"));
            format!(
                "{folder} is complete: {records} in {shards} of {:.1} MB in all",
                bytes as f64 / 1e6
            )
        }
        _ => format!("{folder} waits for other ranks: {lanes_left} of {lanes} lanes are left"),
    });
    Ok(())
}

fn throughput(Tally { rows, records, bytes, .. }: &Tally, started: Instant) -> String {
    let (rows, records) = (count(*rows, "record"), count(*records, "record"));
    let seconds = started.elapsed().as_secs_f64();
    format!("{rows} from {records} in {seconds:.2} s ({:.1} MB/s)", *bytes as f64 / seconds / 1e6)
}
