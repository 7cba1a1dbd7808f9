//! Finds the dictionary that a recipe names: a file, or one in this process's memory.
//!
//! The name of one in memory comes from its content, so it is the same in every process that holds
//! an equal one, and can never stand for another.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use feedmill_core::{Error, Result};

use super::{Dictionary, load_dictionary};

const PREFIX: &str = "<dictionary ";

static SHARED: Mutex<Vec<Weak<Dictionary>>> = Mutex::new(Vec::new());

fn name_of(dictionary: &Dictionary) -> String {
    format!("{PREFIX}{:016x}>", dictionary.digest())
}

/// A name by which recipes can use `dictionary` for as long as the caller keeps it.
pub fn share_dictionary(dictionary: &Arc<Dictionary>) -> String {
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(dictionary));
    shared.push(Arc::downgrade(dictionary));
    name_of(dictionary)
}

pub fn find(name: &str) -> Result<Arc<Dictionary>> {
    if !name.starts_with(PREFIX) {
        return load_dictionary(name.as_ref()).map(Arc::new);
    }
    let shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.iter().filter_map(Weak::upgrade).find(|held| name_of(held) == name).ok_or_else(|| {
        Error::recipe(format!("`{name}` is not in this process's memory"))
            .hint("pickle the pipeline, or save the dictionary and pass its path")
    })
}
