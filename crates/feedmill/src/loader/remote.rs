//! Runs lanes in other processes.
//!
//! Only the lanes move. Their turns, their ends and their states stay with the loader, so a run is
//! the same wherever its lanes are. Each batch comes with its lane's state, from which another
//! worker goes on if one is lost.

use std::iter::from_fn;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use feedmill_core::{Error, ErrorKind, Place, Result};
use serde::{Deserialize, Serialize};

use super::Loader;
use super::pass::{Pass, Step};
use super::runner::Shape;
use super::wire::{Wire, put_bytes, put_record};
use crate::engine::{Lane, Mark, Message, Notes, Output, Purpose, Run};
use crate::options::{Geometry, Options};
use crate::source::Origin;
use crate::state::{Fingerprint, LaneState};
use crate::tally::Tally;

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

/// One message of a lane, but for the batch itself, which follows it in a parcel.
#[derive(Serialize, Deserialize)]
enum Slip {
    Batch { id: u64, origins: Vec<Vec<(u32, bool, u64)>>, state: Box<LaneState>, notes: Remarks },
    End(Remarks),
    Failed(Fault),
}

#[derive(Serialize, Deserialize)]
struct Remarks(Tally, Vec<Fault>, u64);

impl From<Notes> for Remarks {
    fn from(Notes { tally, skipped, arrived }: Notes) -> Remarks {
        Remarks(tally, skipped.iter().map(Fault::from).collect(), arrived)
    }
}

impl From<Remarks> for Notes {
    fn from(Remarks(tally, skipped, arrived): Remarks) -> Notes {
        Notes { tally, skipped: skipped.into_iter().map(Error::from).collect(), arrived }
    }
}

const KINDS: [ErrorKind; 4] =
    [ErrorKind::Data, ErrorKind::Recipe, ErrorKind::State, ErrorKind::Stopped];

/// An error, without what it was caused by.
#[derive(Serialize, Deserialize)]
struct Fault {
    kind: usize,
    cause: String,
    help: Option<String>,
    step: Option<String>,
    path: Option<String>,
    position: Option<(String, u64)>,
}

impl From<&Error> for Fault {
    fn from(error: &Error) -> Fault {
        let place = error.place();
        Fault {
            kind: KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0),
            cause: error.cause().into(),
            help: error.help().map(String::from),
            step: error.step().map(String::from),
            path: place.map(|place| place.path.to_string_lossy().into()),
            position: place.and_then(|place| place.position).map(|(unit, n)| (unit.into(), n)),
        }
    }
}

impl From<Fault> for Error {
    fn from(Fault { kind, cause, help, step, path, position }: Fault) -> Error {
        let mut error = Error::new(KINDS[kind % KINDS.len()], cause).with_help(help);
        if let Some(path) = path.map(PathBuf::from) {
            let position = position.map(|(unit, number)| (lasting(unit), number));
            error = error.at(Place { path, position });
        }
        step.iter().fold(error, |error, step| error.in_step(step))
    }
}

/// A unit of position, such as "line", as static text. There are only a few.
fn lasting(unit: String) -> &'static str {
    static UNITS: std::sync::Mutex<Vec<&str>> = std::sync::Mutex::new(Vec::new());
    let mut units = UNITS.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    units.iter().copied().find(|known| *known == unit).unwrap_or_else(|| {
        let unit: &str = unit.leak();
        units.push(unit);
        unit
    })
}

fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a message holds only numbers, text and lists")
}

fn garbled() -> Error {
    Error::recipe("a worker and its loader do not understand each other")
        .hint("install the same version of Feedmill on all nodes")
}

fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| garbled())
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
            None => self.host.open(&encode(&self.job), self.job.lanes)?,
        };
        let mut messages = Ok(Vec::new());
        let alive = session.fetch(&mut |parcel| {
            let mut wire = Wire(parcel);
            messages = from_fn(|| (!wire.0.is_empty()).then(|| self.unpack(&mut wire))).collect();
        })?;
        self.session = alive.then_some(session);
        messages
    }

    fn unpack(&mut self, wire: &mut Wire) -> Result<Message<Output>> {
        Ok(match decode(wire.text().ok_or_else(garbled)?)? {
            Slip::End(notes) => Message::End(notes.into()),
            Slip::Failed(fault) => Message::Failed(fault.into()),
            Slip::Batch { id, origins, state, notes } => {
                let record = wire.record().ok_or_else(garbled)?;
                let origin = |(file, numbered, at)| Origin { file, numbered, at };
                let origins = origins.into_iter().map(|row| row.into_iter().map(origin));
                let mark = Mark::at(state.position.clone(), state.left.clone());
                self.job.state = *state;
                Message::Batch(
                    Output { record, id, origins: origins.collect() },
                    mark,
                    notes.into(),
                )
            }
        })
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
        let Job { pipeline, geometry, lanes, first_epoch, state } = decode(job)?;
        if let Err(error) = self.check_fingerprint(&pipeline) {
            let cause = format!("a worker sees other data than its loader: {}", error.cause());
            return Err(Error::data(cause).hint("all nodes need the same files and models"));
        }
        let run = self.runner.run(Shape { geometry, lanes, first_epoch }, Purpose::Batches, 1);
        let (pass, options) = (Pass::new(run, vec![state], None), self.runner.options.clone());
        Ok(Server { pass, options, over: false })
    }
}

impl Server {
    /// Waits up to `timeout` for a message, and packs all that are ready, up to about `bytes`.
    pub fn pull(&mut self, mut timeout: Duration, bytes: usize) -> Result<Vec<u8>> {
        let mut parcel = Vec::new();
        while !self.over && parcel.len() < bytes && self.pass.wait(std::mem::take(&mut timeout))? {
            let (slip, record) = match self.pass.step(&self.options)? {
                Ok(Step::Batch(Output { record, id, origins }, notes)) => {
                    let plain = |origin: &Origin| (origin.file, origin.numbered, origin.at);
                    let origins =
                        origins.rows().map(|row| row.iter().map(plain).collect()).collect();
                    let state = Box::new(self.pass.states(false).swap_remove(0));
                    (Slip::Batch { id, origins, state, notes: notes.into() }, Some(record))
                }
                Ok(Step::Aside(notes)) => (Slip::End(notes.into()), None),
                Ok(Step::Filler | Step::End) => unreachable!("a lane ends with its notes"),
                Err(error) => (Slip::Failed(Fault::from(&error)), None),
            };
            put_bytes(&mut parcel, encode(&slip).as_bytes());
            match record {
                Some(record) => put_record(&mut parcel, &record),
                None => self.over = true,
            }
        }
        Ok(parcel)
    }
}
