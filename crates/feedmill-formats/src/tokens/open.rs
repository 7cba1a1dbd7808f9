//! Recognises the formats of token files, and opens them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::OnceLock;

use feedmill_core::random::{Key, hash};
use feedmill_core::wording::{count, thousands};
use feedmill_core::{DType, Error, Result};
use feedmill_storage::{Object, RandomAccess, fetch_all};

use super::file::{Bounds, IdType, TokenFile};
use super::index::{Index, IndexKind, disagrees, numbers};
use super::megatron::MegatronIndex;
use super::names::{is_companion, olmo_mask, with_ending};
use crate::items::ItemType;
use crate::npy_header::{self, MOST_HEADER_BYTES};

/// The bytes of llm.c's header, which starts with a magic number, a version and the number of ids.
const LLMC_HEADER: u64 = 1024;

/// For each magic number of llm.c, the type of the ids and the id that starts each document.
const LLMC_KINDS: [(u32, DType, i32); 2] =
    [(20_240_520, DType::U16, 50_256), (20_240_801, DType::U32, 128_000)];

/// The arguments of `read` that concern token files.
#[derive(Clone, Copy, Default)]
pub struct TokenOptions {
    /// Whether each file must have Megatron's index.
    pub are_megatron: bool,
    /// Whether a file that shows no format holds bare ids.
    pub are_bare: bool,
    /// The type of bare ids.
    pub dtype: Option<IdType>,
    /// The id that ends a document among them.
    pub eos: Option<i32>,
}

/// The token files of one source.
pub struct TokenFiles {
    /// At least one, in order.
    pub files: Vec<TokenFile>,
    /// The id that ends a document in a file without an index.
    end: OnceLock<i32>,
}

/// Finds the files that belong to a token file.
struct Companions<'a>(HashMap<&'a Path, &'a Object>);

impl Companions<'_> {
    /// The file at `path`, beside `data`. A glob may have left it out of the listing.
    fn find(&self, data: &Object, path: &Path) -> Result<Option<Object>> {
        self.0.get(path).map_or_else(|| data.find(path), |&listed| Ok(Some(listed.clone())))
    }
}

fn has_extension(object: &Object, wanted: &str) -> bool {
    object.path.extension().is_some_and(|extension| extension == wanted)
}

/// The advice for a file that `read` cannot make sense of, if it may hold bare ids.
pub fn without_format(path: &Path) -> Option<&'static str> {
    let help = "for bare token ids, as nanoGPT and OLMo store them, write \
                `read(..., format=\"tokens\", dtype=\"uint16\")`, or \"uint32\" for a vocabulary over \
                65,536; Megatron's `.bin` needs its `.idx` beside it";
    path.extension().filter(|&it| it == "bin" || it == "npy").map(|_| help)
}

impl TokenFiles {
    /// These `files`, which have an index each.
    pub(crate) fn new(files: Vec<TokenFile>) -> TokenFiles {
        TokenFiles { files, end: OnceLock::new() }
    }

    /// Opens `objects`, among which may be indexes and masks. `None` if they are no token files.
    pub fn open(objects: &[Object], options: TokenOptions) -> Result<Option<TokenFiles>> {
        let is_asked = options.are_megatron || options.are_bare;
        let is_named =
            |object: &Object| has_extension(object, "bin") || has_extension(object, "ds");
        if !is_asked && !objects.iter().any(is_named) {
            return Ok(None);
        }
        let listed = Companions(objects.iter().map(|object| (&*object.path, object)).collect());
        let is_data = |it: &&Object| {
            !is_companion(&it.path, options.are_bare, |data| listed.0.contains_key(data))
        };
        let data: Vec<_> = objects.iter().filter(is_data).collect();
        let (named, other): (Vec<&Object>, Vec<_>) =
            data.iter().partition(|object| is_asked || is_named(object));
        let Some(first) = open_file(named[0], &listed, options)? else { return Ok(None) };
        let odd = |object: &Object| {
            let error =
                Error::data("the file holds no token ids of a known format, while others do");
            error.in_file(&object.path).hint("name the token files with a glob, such as `*.bin`")
        };
        if let Some(other) = other.first() {
            return Err(odd(other));
        }
        let open =
            |object: &&Object| open_file(object, &listed, options)?.ok_or_else(|| odd(object));
        let mut files = fetch_all(named[0].is_remote(), &named[1..], open)?;
        files.insert(0, first);
        if options.eos.is_some() && !files.iter().any(|it| matches!(it.bounds, Bounds::Ended)) {
            let cause = "`eos` is for bare ids, and these files say where their documents are";
            return Err(Error::recipe(cause).hint("leave it out"));
        }
        Ok(Some(TokenFiles { files, end: options.eos.map(OnceLock::from).unwrap_or_default() }))
    }

    /// Has `id` end the documents of files without an index, unless another does already. It must be
    /// called before anything is read.
    pub fn end_documents_with(&self, id: i32) {
        self.end.get_or_init(|| id);
    }

    /// The id between the documents of `file`, and whether it starts them. `None` if it has an index,
    /// or is one run of ids.
    pub(super) fn separator(&self, file: &TokenFile) -> Option<(i32, bool)> {
        match file.bounds {
            Bounds::Indexed(_) => None,
            Bounds::Ended => self.end.get().map(|&id| (id, false)),
            // A model learns to stop only if its end token belongs to the document before.
            Bounds::Opened(id) => Some((id, self.end.get() != Some(&id))),
        }
    }

    /// Whether any file has a loss mask.
    pub fn have_masks(&self) -> bool {
        self.files.iter().any(|file| file.mask.is_some())
    }

    /// The number of ids.
    pub fn tokens(&self) -> u64 {
        self.files.iter().map(|file| file.tokens).sum()
    }

    /// The number of documents, if all files have an index.
    pub fn documents(&self) -> Option<u64> {
        self.files.iter().map(|file| Some(file.index()?.documents)).sum()
    }

    /// For each file, a hash of its size and its first ids.
    pub fn digests(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|file| {
            let head: Vec<_> = file.head.iter().flat_map(|id| id.to_le_bytes()).collect();
            let documents = file.index().map_or(0, |index| index.documents);
            Key(hash(&head)).with(file.tokens).with(documents).0
        })
    }
}

fn open_file(
    object: &Object,
    listed: &Companions,
    options: TokenOptions,
) -> Result<Option<TokenFile>> {
    let refuse = |cause: String| Error::data(cause).in_file(&object.path);
    let file = if let Some(file) = megatron(object, listed)? {
        file
    } else if options.are_megatron {
        let error = refuse("there is no Megatron `.idx` file of the same name".into());
        return Err(error.with_help(without_format(&object.path).map(String::from)));
    } else if let Some(file) = datatrove(object, listed)? {
        file
    } else {
        let head = object.read(0..MOST_HEADER_BYTES)?;
        feedmill_core::text::refuse_pointer(&head).map_err(|error| error.in_file(&object.path))?;
        match llmc(object, &head)? {
            Some(file) => file,
            None if options.are_bare => bare(object, &head, listed, options.dtype)?,
            None => return Ok(None),
        }
    };
    match options.dtype.filter(|asked| asked.size() != file.dtype.size()) {
        Some(IdType(asked)) => {
            let (is, asked) = (file.dtype.0.name(), asked.name());
            Err(refuse(format!("the file holds `{is}` ids, not `{asked}`"))
                .hint("leave `dtype` out"))
        }
        None => Ok(Some(file)),
    }
}

fn megatron(object: &Object, listed: &Companions) -> Result<Option<TokenFile>> {
    if !has_extension(object, "bin") {
        return Ok(None);
    }
    let Some(stored) = listed.find(object, &object.path.with_extension("idx"))? else {
        return Ok(None);
    };
    let stored = RandomAccess::new(stored);
    let Some(header) = MegatronIndex::open(&stored, object)? else { return Ok(None) };
    let file = TokenFile::new(object.clone(), 0, header.dtype)?;
    let index = Index::new(stored, IndexKind::Megatron(header), header.documents, file.tokens);
    index.read(header.documents..header.documents)?;
    Ok(Some(file.indexed_by(index)))
}

fn datatrove(object: &Object, listed: &Companions) -> Result<Option<TokenFile>> {
    if !has_extension(object, "ds") {
        return Ok(None);
    }
    let Some(stored) = listed.find(object, &with_ending(&object.path, ".index"))? else {
        return Ok(None);
    };
    let (documents, stored) = (stored.size / 8, RandomAccess::new(stored));
    let last = numbers(&stored, 8 * documents.saturating_sub(1), documents.min(1))?;
    let tokens = last.first().copied().unwrap_or(0);
    let fits = |dtype: &DType| tokens.checked_mul(dtype.size() as u64) == Some(object.size);
    let dtype = [DType::U16, DType::U32].into_iter().find(fits);
    let Some(dtype) = dtype.filter(|_| stored.object.size.is_multiple_of(8)) else {
        let (tokens, bytes) = (count(tokens, "token"), count(object.size, "byte"));
        return Err(disagrees(&stored.object, format!("it lists {tokens}, for {bytes}")));
    };
    let mut file = TokenFile::new(object.clone(), 0, IdType(dtype))?;
    // It writes an empty mask where none was asked for.
    let mask = listed.find(object, &with_ending(&object.path, ".loss"))?;
    file.set_mask(mask.filter(|mask| mask.size > 0))?;
    Ok(Some(file.indexed_by(Index::new(stored, IndexKind::Ends, documents, tokens))))
}

fn llmc(object: &Object, head: &[u8]) -> Result<Option<TokenFile>> {
    let [magic, _, tokens, ..] = head.as_chunks().0 else { return Ok(None) };
    let kind = LLMC_KINDS.iter().find(|kind| kind.0 == u32::from_le_bytes(*magic));
    let Some(&(_, dtype, start)) = kind else { return Ok(None) };
    let (mut file, stated) =
        (TokenFile::new(object.clone(), LLMC_HEADER, IdType(dtype))?, u32::from_le_bytes(*tokens));
    if file.tokens != u64::from(stated) {
        let (stated, found) = (count(stated.into(), "token"), thousands(file.tokens));
        let error = Error::data(format!("the header lists {stated}, and the file has {found}"));
        return Err(error.in_file(&object.path).hint("copy it again"));
    }
    file.bounds = Bounds::Opened(start);
    Ok(Some(file))
}

/// Ids with NumPy's header, which starts `head`, or with none.
fn bare(
    object: &Object,
    head: &[u8],
    listed: &Companions,
    dtype: Option<IdType>,
) -> Result<TokenFile> {
    if object.path.to_string_lossy().ends_with(".offsets.npy") {
        let error =
            Error::data("the file holds the bounds of a written data set's records, and no ids");
        return Err(error.in_file(&object.path).hint("name the data set's folder"));
    }
    let mut file = if npy_header::is_in(head) {
        let in_file = |error: Error| error.in_file(&object.path);
        let (layout, shape) = npy_header::parse(head).map_err(in_file)?;
        let dtype =
            if let ItemType::Plain(dtype) = layout.items { IdType::new(dtype) } else { None };
        let Some(dtype) = dtype.filter(|_| !layout.is_big_endian && !layout.is_fortran) else {
            let cause = "the array holds no little-endian whole numbers in C's order";
            return Err(in_file(Error::data(cause)));
        };
        let file = TokenFile::new(object.clone(), layout.start, dtype)?;
        if shape.iter().try_fold(1u64, |all, &n| all.checked_mul(n as u64)) != Some(file.tokens) {
            return Err(in_file(feedmill_storage::truncated()));
        }
        file
    } else {
        let dtype = dtype.ok_or_else(|| {
            Error::recipe(format!("{} does not say what type its ids are", object.path.display()))
                .hint("pass `dtype=\"uint16\"`, or \"uint32\" for a vocabulary over 65,536")
        })?;
        let file = TokenFile::new(object.clone(), 0, dtype)?;
        file.check_dtype()?;
        file
    };
    let mask = olmo_mask(&object.path).map(|path| listed.find(object, &path)).transpose()?;
    file.set_mask(mask.flatten())?;
    Ok(file)
}
