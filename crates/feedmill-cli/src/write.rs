//! `feedmill run --out`.

use std::time::Instant;

use clap::Args;
use feedmill::write::{ShardFormat, Summary, Target, WriteEvent, Writer};
use feedmill::{Options, Pipeline, Tally};
use feedmill_core::wording::count;

use crate::Failure;
use crate::status::{offer_skipping, tell, tell_details, tell_notice, with_spinner};

#[derive(Args)]
pub struct OutArgs {
    /// Write the records as a data set into this folder, which may be in a bucket
    #[arg(long, value_name = "DIR", conflicts_with = "print")]
    pub out: Option<String>,
    /// The shards' format: parquet, jsonl, jsonl.gz, jsonl.zst, npy or megatron
    #[arg(long, default_value = "parquet", requires = "out")]
    pub format: ShardFormat,
    /// About how many bytes a shard holds, before compression
    #[arg(long, value_name = "N", default_value_t = Target::SHARD_BYTES, requires = "out")]
    pub shard_bytes: u64,
}

pub fn execute(pipeline: &Pipeline, options: Options, target: &Target) -> Result<(), Failure> {
    let (started, errors, mut tally) = (Instant::now(), options.errors, Tally::default());
    let written = with_spinner(Some(""), |progress| {
        Writer::begin(pipeline, options, target)?.write(|event| match event {
            WriteEvent::Notice(notice) => progress.suspend(|| tell_notice(notice)),
            WriteEvent::Progress(now) => {
                tally = now;
                progress.set_message(throughput(&now, started));
            }
        })
    });
    let Summary { lanes, lanes_left, shards, records, bytes } =
        written.map_err(|error| offer_skipping(error, errors))?;
    match tally.rows {
        0 => tell("nothing was left to write"),
        _ => tell(throughput(&tally, started)),
    }
    tell_details(&tally);
    let folder = &target.folder;
    let (records, shards, size) =
        (count(records, "record"), count(shards, "shard"), bytes as f64 / 1e6);
    tell(match lanes_left {
        0 => format!("{folder} is complete: {records} in {shards} of {size:.1} MB in all"),
        _ => format!("{folder} waits for other ranks: {lanes_left} of {lanes} lanes are left"),
    });
    Ok(())
}

fn throughput(Tally { rows, records, bytes, .. }: &Tally, started: Instant) -> String {
    let (rows, records) = (count(*rows, "record"), count(*records, "record"));
    let seconds = started.elapsed().as_secs_f64();
    format!("{rows} from {records} in {seconds:.2} s ({:.1} MB/s)", *bytes as f64 / seconds / 1e6)
}
