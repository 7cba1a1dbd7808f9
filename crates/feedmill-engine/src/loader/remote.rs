//! Runs lanes in other processes.
//!
//! Only the lanes move. Their turns, their ends and their states stay with the loader, so a run is
//! the same wherever its lanes are. Each batch comes with its lane's state, from which another
//! worker goes on if one is lost.

use std::iter::from_fn;
use std::sync::Arc;
use std::time::Duration;

use feedmill_core::{Error, Record, Result};
use serde::{Deserialize, Serialize};

use super::Loader;
use super::pass::{Next, Pass};
use super::wire::{self, WireError, WireMessage};
use crate::cursor::{Geometry, LaneState};
use crate::fingerprint::Fingerprint;
use crate::lane::{Checkpoint, Lane, Message, Output, PassLayout, Purpose, Run};
use crate::options::Options;

/// About what a message takes beside its batch.
const MESSAGE_BYTES: usize = 1024;

/// Carries jobs to workers, and their parcels back. It need not understand either.
pub trait Host: Send + Sync {
    /// Has a worker pass `job` to [`Loader::serve`], on the same pipeline, seed and `errors`.
    /// `lanes` is the number on all ranks.
    fn open(&self, job: &str, lanes: usize) -> Result<Box<dyn Session>>;
}

/// One job on one worker. Dropping it frees the worker.
pub trait Session: Send {
    /// Gives `read` what [`Server::pull`] gave next, or nothing if that takes more than a moment.
    /// Returns `false` instead if the worker is lost.
    fn fetch(&mut self, read: &mut (dyn FnMut(&[u8]) + Send)) -> Result<bool>;
}

#[derive(Serialize, Deserialize)]
struct Job {
    pipeline: Fingerprint,
    geometry: Geometry,
    lanes: usize,
    first_epoch: u64,
    state: LaneState,
}

fn garbled() -> Error {
    Error::recipe("a worker and its loader do not understand each other")
        .hint("install the same version of Feedmill on all nodes")
}

/// The loader's side.
#[derive(Clone)]
pub struct Remote {
    host: Arc<dyn Host>,
    pipeline: Arc<Fingerprint>,
}

impl Remote {
    pub fn new(host: Arc<dyn Host>, pipeline: &Fingerprint) -> Remote {
        Remote { host, pipeline: Arc::new(pipeline.clone()) }
    }

    pub fn start(&self, run: &Run, state: &LaneState) -> Result<Lane> {
        let job = Job {
            pipeline: Fingerprint::clone(&self.pipeline),
            geometry: run.geometry,
            lanes: run.lanes,
            first_epoch: run.epochs.start,
            state: state.clone(),
        };
        let mut fetcher = Fetcher { host: Arc::clone(&self.host), job, session: None };
        let mut over = false;
        Lane::receive(from_fn(move || {
            if over {
                return None;
            }
            let bundle = fetcher.fetch().unwrap_or_else(|error| vec![Message::Failed(error)]);
            over = bundle.iter().any(|message| !matches!(message, Message::Batch(..)));
            Some(bundle)
        }))
    }
}

struct Fetcher {
    host: Arc<dyn Host>,
    /// Its state is that after the last batch received.
    job: Job,
    session: Option<Box<dyn Session>>,
}

impl Fetcher {
    fn fetch(&mut self) -> Result<Vec<Message<Output>>> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let job = serde_json::to_string(&self.job).expect("a job holds only plain data");
                self.host.open(&job, self.job.lanes)?
            }
        };
        let mut parcel = Some(Vec::new());
        let alive = session.fetch(&mut |bytes| {
            if !bytes.is_empty() {
                parcel = wire::decode(bytes);
            }
        })?;
        self.session = alive.then_some(session);
        let unpack = |(message, record)| match message {
            WireMessage::End(notes) => Message::End(notes.into()),
            WireMessage::Failed(error) => Message::Failed(error.into()),
            WireMessage::Batch { id, origins, state, notes } => {
                let output = Output {
                    record,
                    id,
                    origins: origins.into_iter().collect(),
                    ..Output::default()
                };
                let checkpoint = Checkpoint::at(state.position.clone(), state.left.clone());
                self.job.state = *state;
                Message::Batch(output, checkpoint, notes.into())
            }
        };
        Ok(parcel.ok_or_else(garbled)?.into_iter().map(unpack).collect())
    }
}

/// The worker's side: one running lane.
pub struct Server {
    pass: Pass,
    options: Options,
    over: bool,
}

impl Loader {
    /// Starts the lane that another process's loader asks for, on this one's threads.
    pub fn serve(&self, job: &str) -> Result<Server> {
        let Job { pipeline, geometry, lanes, first_epoch, state } =
            serde_json::from_str(job).map_err(|_| garbled())?;
        if let Err(error) = self.check_fingerprint(&pipeline) {
            let cause = format!("a worker sees other data than its loader: {}", error.cause());
            return Err(Error::data(cause).hint("all nodes need the same files and models"));
        }
        let run =
            self.runner.run(PassLayout::new(geometry, lanes, first_epoch), Purpose::Batches, 1);
        let (pass, options) = (Pass::new(run, vec![state]), self.runner.options.clone());
        Ok(Server { pass, options, over: false })
    }
}

impl Server {
    /// Waits up to `timeout` for a message, and packs all that are ready, up to about `bytes`.
    pub fn pull(&mut self, mut timeout: Duration, bytes: usize) -> Result<Vec<u8>> {
        let (mut parcel, mut size) = (Vec::new(), 0);
        while !self.over && size < bytes && self.pass.wait(std::mem::take(&mut timeout))? {
            let (message, record) = match self.pass.step(&self.options)? {
                Ok(Next::Batch(Output { record, id, origins, .. }, notes)) => {
                    let origins = origins.rows().map(Vec::from).collect();
                    let state = Box::new(self.pass.states(false).swap_remove(0));
                    (WireMessage::Batch { id, origins, state, notes: notes.into() }, record)
                }
                Ok(Next::Aside(notes)) => (WireMessage::End(notes.into()), Record::default()),
                Ok(Next::Filler | Next::End) => unreachable!("a lane ends with its notes"),
                Err(error) => (WireMessage::Failed(WireError::from(&error)), Record::default()),
            };
            self.over = !matches!(message, WireMessage::Batch { .. });
            size += record.weight() + MESSAGE_BYTES;
            parcel.push((message, record));
        }
        Ok(if parcel.is_empty() { Vec::new() } else { wire::encode(&parcel) })
    }
}
