//! The manifest of a written data set: how it was made, whether it is complete, and its shards.

use std::collections::HashMap;
use std::path::Path;

use feedmill_core::wording::{count, thousands};
use feedmill_core::{Error, Result};
use feedmill_storage::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{ShardField, ShardFormat};

/// How the names of a data set's own files start. Arrow and Spark pass over a name that starts with
/// an underscore, and `datasets` over an extension that it does not know.
pub const OWN_FILES: &str = "_feedmill.";

/// The manifest's name.
pub const MANIFEST: &str = "_feedmill.manifest";

const VERSION: u64 = 1;

/// What `_feedmill.manifest` holds, as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    version: u64,
    /// Whether all shards are there. Until then, none is listed.
    pub complete: bool,
    /// The shards' format.
    pub format: ShardFormat,
    /// The shards' columns.
    pub fields: Vec<ShardField>,
    /// The tokenizer, if `input_ids` holds whole documents as it encoded them.
    pub tokens: Option<Tokens>,
    /// What the writer needs to know its own work again. Readers pass over it.
    pub recipe: Json,
    /// The shards, in order.
    pub shards: Vec<Shard>,
}

/// The tokenizer that made a data set's ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// The name that the tokenizer was loaded by.
    pub model: String,
    /// The tokenizer's digest, in hexadecimal.
    pub digest: String,
}

/// Some records, in one file or in a few for each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// The number of records.
    pub records: u64,
    /// The shard's files.
    pub files: Vec<ShardFile>,
    /// In `.npy`, with the shard's bytes cut into equal runs, the first record of each run but the
    /// first. They let a reader find a byte's record from a small part of the offsets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<u64>,
}

/// One file of a shard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardFile {
    /// The file's name in the folder.
    pub name: String,
    /// The file's size.
    pub bytes: u64,
}

impl ShardFile {
    /// Checks the `size` that this file has in `folder`, which is `None` if it is missing.
    pub fn check(&self, folder: &Path, size: Option<u64>) -> Result<()> {
        let cause = match size {
            Some(size) if size == self.bytes => return Ok(()),
            Some(size) => {
                let written = count(self.bytes, "byte");
                format!("the shard was written with {written}, and has {}", thousands(size))
            }
            None => "the shard was written, but is missing".into(),
        };
        Err(Error::data(cause).in_file(folder.join(&self.name)))
    }
}

impl Manifest {
    /// The manifest of a data set which has no shard yet.
    pub fn new(format: ShardFormat, fields: Vec<ShardField>, recipe: Json) -> Manifest {
        let (complete, tokens, shards) = (false, None, Vec::new());
        Manifest { version: VERSION, complete, format, fields, tokens, recipe, shards }
    }

    /// Parses the file at `path`.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged =
            |error| Error::data(format!("the manifest is damaged: {error}")).in_file(path);
        let Versioned { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > VERSION {
            let cause = format!(
                "the data set has version {version}, and this Feedmill reads up to {VERSION}"
            );
            return Err(Error::data(cause).in_file(path).hint("upgrade Feedmill"));
        }
        serde_json::from_slice(bytes).map_err(damaged)
    }

    /// Fails unless all shards are written. The error names `path`.
    pub(crate) fn check_complete(&self, path: &Path) -> Result<()> {
        if self.complete {
            return Ok(());
        }
        let error = Error::data("the data set is not completely written").in_file(path);
        Err(error.hint("run the write again, on all of its ranks, to finish it"))
    }

    /// The file's content.
    pub fn to_bytes(&self) -> Vec<u8> {
        let json =
            serde_json::to_string(self).expect("a manifest holds only text, numbers and lists");
        (json + "\n").into()
    }
}

/// A complete data set that was found among listed files.
pub struct Written {
    /// The data set's manifest.
    pub manifest: Manifest,
    /// The files of each shard.
    pub shards: Vec<Vec<Object>>,
}

impl Written {
    /// Finds the data sets among `objects`, and takes their manifests out of that list.
    ///
    /// # Errors
    /// A data set is unfinished or too new, or a shard of it is missing or of another size.
    pub fn find(objects: &mut Vec<Object>) -> Result<Vec<Written>> {
        let is_own = |object: &mut Object| {
            let name = object.path.file_name().unwrap_or_default();
            name.as_encoded_bytes().starts_with(OWN_FILES.as_bytes())
        };
        let mut own: Vec<_> = objects.extract_if(.., is_own).collect();
        own.retain(|object| object.path.ends_with(MANIFEST));
        if own.is_empty() && !objects.is_empty() {
            return Ok(Vec::new());
        }
        let listed: HashMap<_, _> = objects.iter().map(|object| (&*object.path, object)).collect();
        let open = |object: &Object| {
            let manifest = Manifest::parse(&object.read_all()?, &object.path)?;
            let folder = object.folder();
            manifest.check_complete(folder)?;
            let locate = |file: &ShardFile| {
                let found = listed.get(&*folder.join(&file.name)).copied();
                file.check(folder, found.map(|object| object.size))
                    .map_err(|error| error.hint("name the whole folder, or copy it again"))?;
                Ok(found.cloned())
            };
            let files =
                |shard: &Shard| shard.files.iter().flat_map(|f| locate(f).transpose()).collect();
            let shards = manifest.shards.iter().map(files).collect::<Result<_>>()?;
            Ok(Written { manifest, shards })
        };
        let found: Vec<_> = own.iter().map(open).collect::<Result<_>>()?;
        if objects.is_empty() { Err(Error::data("there is no shard to read")) } else { Ok(found) }
    }
}
