//! `features.json`: how the flat features of a `tf.Example` make a nested record with shapes.

use feedmill_core::{Array, DType, Error, Fields, Limits, Name, Record, Result, Value};
use serde_json::Value as Json;

use super::{Feature, FeatureValues, text_or_bytes};
use crate::budget::MemoryBudget;
use crate::compression::Compression;
use crate::items::{ItemType, array_or_number, nest, slice_rows, unsigned};

/// The size of each axis, where it is fixed.
type AxisSizes = Vec<Option<usize>>;

/// A data set's fields.
pub(crate) struct TfdsFeatures(Vec<(Name, FeatureNode)>);

enum FeatureNode {
    Nested(TfdsFeatures),
    Leaf(LeafFeature),
    /// A feature of the data set's own making, by its class.
    Custom(String),
}

struct LeafFeature {
    /// The name that the feature is stored under.
    key: String,
    /// The lengths of the sequences that the feature is in, from the outermost.
    sequences: AxisSizes,
    shape: AxisSizes,
    content: LeafType,
    optional: bool,
}

#[derive(Clone, Copy)]
enum LeafType {
    Text,
    /// An image, a frame or a sound, left encoded.
    File,
    Numbers(DType),
    /// `uint64`, whose bits are stored as those of `int64`.
    Unsigned,
    /// Numbers as their bytes, compressed if `true`.
    Packed(ItemType, bool),
}

fn size(json: &Json) -> Option<usize> {
    json.as_u64().or_else(|| json.as_str()?.parse().ok()).map(|size| size as usize)
}

impl TfdsFeatures {
    pub fn parse(json: &Json) -> Result<TfdsFeatures> {
        match FeatureNode::parse(json, "", &[]) {
            FeatureNode::Nested(features) => Ok(features),
            _ => Err(Error::data("the features are no dictionary")),
        }
    }

    pub fn decode(&self, stored: &[Feature], wanted: &Fields, limits: &Limits) -> Result<Record> {
        let field = |(name, node): &(Name, FeatureNode)| {
            let value = match node {
                FeatureNode::Nested(inner) => inner.decode(stored, &Fields::ALL, limits)?.into(),
                FeatureNode::Leaf(leaf) => leaf
                    .value(stored, limits)
                    .map_err(|e| e.within(format!("the feature `{}`", leaf.key)))?,
                FeatureNode::Custom(class) => {
                    let cause = format!("the feature `{name}` needs the class `{class}`");
                    let help = "leave it out with `drop`, or read the shards by a glob";
                    return Err(Error::data(cause).hint(help));
                }
            };
            Ok((name.clone(), value))
        };
        self.0.iter().filter(|(name, _)| wanted.contains(name)).map(field).collect()
    }
}

impl FeatureNode {
    fn parse(json: &Json, key: &str, sequences: &[Option<usize>]) -> FeatureNode {
        let inside =
            |name: &str| if key.is_empty() { name.into() } else { format!("{key}/{name}") };
        let within = |length| [sequences, &[length]].concat();
        let leaf = |key: String, sequences: AxisSizes, shape, content| {
            let optional = json["tensor"]["optional"] == true;
            FeatureNode::Leaf(LeafFeature { key, sequences, shape, content, optional })
        };
        let plain = |shape, content| leaf(key.into(), sequences.into(), shape, content);
        let (kind, body) = kind(json);
        match kind {
            "featuresDict" => {
                let fields = body.get("features").unwrap_or(body).as_object().into_iter().flatten();
                let field = |(name, json): (&String, _)| {
                    (name.into(), FeatureNode::parse(json, &inside(name), sequences))
                };
                FeatureNode::Nested(TfdsFeatures(fields.map(field).collect()))
            }
            "sequence" => FeatureNode::parse(&body["feature"], key, &within(size(&body["length"]))),
            "translation" => {
                let text = |name: &str, sequences| {
                    (name.into(), leaf(inside(name), sequences, Vec::new(), LeafType::Text))
                };
                let fields = if body["variableLanguagesPerExample"] == true {
                    ["language", "translation"].map(|name| text(name, within(None))).into()
                } else {
                    let languages = body["languages"].as_array().into_iter().flatten();
                    let names = languages.filter_map(Json::as_str);
                    names.map(|name| text(name, sequences.into())).collect()
                };
                FeatureNode::Nested(TfdsFeatures(fields))
            }
            "text" => plain(Vec::new(), LeafType::Text),
            "image" => plain(Vec::new(), LeafType::File),
            "audio" if body["lazyDecode"] == true => plain(Vec::new(), LeafType::File),
            "video" => leaf(key.into(), within(None), Vec::new(), LeafType::File),
            "classLabel" => plain(Vec::new(), LeafType::Numbers(DType::I64)),
            "boundingBox" => plain(vec![Some(4)], LeafType::Numbers(DType::F32)),
            _ => match tensor(body).filter(|_| matches!(kind, "tensor" | "audio")) {
                Some((shape, content)) => plain(shape, content),
                None => {
                    let class = json["pythonClassName"].as_str().or(json["type"].as_str());
                    FeatureNode::Custom(class.unwrap_or("unknown").into())
                }
            },
        }
    }
}

/// What kind of feature this is, and its settings. Older files name it by its class alone.
fn kind(json: &Json) -> (&'static str, &Json) {
    const KINDS: [(&str, &str); 10] = [
        ("featuresDict", ".FeaturesDict"),
        ("sequence", ".Sequence"),
        ("translation", ".Translation"),
        ("text", ".Text"),
        ("image", ".Image"),
        ("audio", ".Audio"),
        ("video", ".Video"),
        ("classLabel", ".ClassLabel"),
        ("boundingBox", ".BBoxFeature"),
        ("tensor", ".Tensor"),
    ];
    let class = json["type"].as_str().unwrap_or_default();
    let found = KINDS.iter().find_map(|&(kind, name)| {
        Some((kind, json.get(kind).or(class.ends_with(name).then_some(&json["content"]))?))
    });
    found.unwrap_or(("", json))
}

fn tensor(body: &Json) -> Option<(AxisSizes, LeafType)> {
    let axes = body["shape"].get("dimensions").unwrap_or(&body["shape"]).as_array();
    let packed = match body["encoding"].as_str().unwrap_or_default().to_lowercase().as_str() {
        "bytes" => Some(false),
        "zlib" => Some(true),
        _ => None,
    };
    let content = match (body["dtype"].as_str()?, packed) {
        ("string" | "str" | "object", None) => LeafType::Text,
        ("float16" | "bfloat16", None) => LeafType::Numbers(DType::F32),
        ("uint64", None) => LeafType::Unsigned,
        (name, None) => LeafType::Numbers(DType::from_name(name)?),
        (name, Some(zlib)) => LeafType::Packed(ItemType::named(name)?, zlib),
    };
    Some((axes.into_iter().flatten().map(size).collect(), content))
}

fn misfit() -> Error {
    Error::data("its values do not have the type and shape that `features.json` gives")
}

/// `shape` with its one open axis sized to hold `count` items.
fn resolve_shape(shape: &[Option<usize>], count: usize) -> Result<Vec<usize>> {
    let product =
        |axes: &mut dyn Iterator<Item = &usize>| axes.fold(1, |a: usize, &b| a.saturating_mul(b));
    let open = count.checked_div(product(&mut shape.iter().flatten())).unwrap_or(0);
    let axes: Vec<_> = shape.iter().map(|axis| axis.unwrap_or(open)).collect();
    (product(&mut axes.iter()) == count).then_some(axes).ok_or_else(misfit)
}

fn unpack(bytes: &[u8], items: ItemType, shape: &[Option<usize>]) -> Result<Value> {
    let count = bytes.len().is_multiple_of(items.size()).then(|| bytes.len() / items.size());
    Ok(items.value(&resolve_shape(shape, count.ok_or_else(misfit)?)?, bytes))
}

impl LeafFeature {
    fn value(&self, stored: &[Feature], limits: &Limits) -> Result<Value> {
        let find = |name: &str| match stored.binary_search_by_key(&name, |feature| feature.name) {
            Ok(at) => FeatureValues::parse(stored[at].body),
            Err(_) => Ok(FeatureValues::Bytes(Vec::new())),
        };
        let ints = |name: &str| match find(name)? {
            FeatureValues::Ints(all) => Ok(all),
            other => (other.len() == 0).then(Vec::new).ok_or_else(misfit),
        };
        // A tensor with several open axes is stored beside its shape, and sequences of sequences
        // flat beside the lengths of their rows.
        let free = self.shape.iter().filter(|axis| axis.is_none()).count() > 1;
        let ragged = self.sequences.len() > 1;
        let flat = if ragged { "/ragged_flat_values" } else { "" };
        let key = format!("{}{}", self.key, if free { "/value" } else { "" });
        let items = find(&format!("{key}{flat}"))?;
        if self.optional && items.len() == 0 && self.sequences.is_empty() {
            return Ok(Value::Null);
        }
        let outer = if ragged { &[None] } else { &self.sequences[..] };
        let shapes = if free { ints(&format!("{}/shape{flat}", self.key))? } else { Vec::new() };
        let mut value = self.dense(items, outer, &shapes, limits)?;
        for level in (0..self.sequences.len().saturating_sub(1)).rev() {
            let lengths = ints(&format!("{key}/ragged_row_lengths_{level}"))?;
            MemoryBudget::new(limits).spend(lengths.len() as u64, MemoryBudget::VALUE)?;
            value = rows(value, &lengths)?;
        }
        Ok(value)
    }

    /// The value of `items`, which make the `outer` axes and then the leaf's own.
    fn dense(
        &self,
        items: FeatureValues,
        outer: &[Option<usize>],
        shapes: &[i64],
        limits: &Limits,
    ) -> Result<Value> {
        let axes = |count| resolve_shape(&[outer, &self.shape].concat(), count);
        let count = items.len();
        match (self.content, items) {
            (LeafType::Text, FeatureValues::Bytes(all)) => {
                Ok(nest(all.into_iter().map(text_or_bytes).collect(), &axes(count)?))
            }
            (LeafType::File, FeatureValues::Bytes(all)) => {
                let files = all.into_iter().map(|file| Value::Bytes(file.into()));
                Ok(nest(files.collect(), &axes(count)?))
            }
            (LeafType::Packed(dtype, zlib), FeatureValues::Bytes(all)) => {
                let mut shapes = shapes.chunks(self.shape.len().max(1));
                let mut budget = MemoryBudget::new(limits);
                let tensor = |stored: &[u8]| {
                    let own =
                        shapes.next().map(|axes| axes.iter().map(|&n| Some(n as usize)).collect());
                    let shape = own.unwrap_or_else(|| self.shape.clone());
                    if !zlib {
                        return unpack(stored, dtype, &shape);
                    }
                    let bytes = Compression::Zlib.expand(stored, limits, "it")?;
                    budget.spend(bytes.len() as u64, 1)?;
                    unpack(&bytes, dtype, &shape)
                };
                let tensors = all.into_iter().map(tensor).collect::<Result<_>>()?;
                Ok(nest(tensors, &resolve_shape(outer, count)?))
            }
            (LeafType::Unsigned, FeatureValues::Ints(all)) => Ok(unsigned(&axes(count)?, all)),
            (LeafType::Unsigned, _) if count == 0 => Ok(unsigned(&axes(0)?, Vec::new())),
            (LeafType::Numbers(dtype), items) => {
                let array = match items {
                    FeatureValues::Ints(all) => Array::from(all),
                    FeatureValues::Floats(all) => Array::from(all),
                    FeatureValues::Bytes(_) if count == 0 => Array::from(Vec::<i64>::new()),
                    FeatureValues::Bytes(_) => return Err(misfit()),
                };
                Ok(array_or_number(&axes(count)?, array.cast(dtype)?.into_data()))
            }
            _ => Err(misfit()),
        }
    }
}

/// Cuts a list, or an array along its first axis, into rows of these `lengths`.
fn rows(flat: Value, lengths: &[i64]) -> Result<Value> {
    let total = match &flat {
        Value::Array(array) => array.shape()[0],
        Value::List(items) => items.len(),
        _ => return Err(misfit()),
    };
    let (mut rows, mut start) = (Vec::with_capacity(lengths.len()), 0);
    for &length in lengths {
        let length =
            usize::try_from(length).ok().filter(|&n| n <= total - start).ok_or_else(misfit)?;
        rows.push(match &flat {
            Value::Array(array) => {
                let shape = [&[length], &array.shape()[1..]].concat();
                Array::new(&shape, slice_rows(array, start..start + length)).into()
            }
            Value::List(items) => Value::List(items[start..start + length].to_vec()),
            _ => Value::Null,
        });
        start += length;
    }
    (start == total).then_some(Value::List(rows)).ok_or_else(misfit)
}
