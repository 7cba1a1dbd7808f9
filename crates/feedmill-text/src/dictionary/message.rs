//! Federated Compute's `DictionaryDescription` protobuf, in which a dictionary is stored.

use feedmill_core::{Error, Result};
use prost::Message;
use prost::bytes::Bytes;

use super::SpecialIds;

#[derive(Message)]
pub struct DictionaryDescription {
    #[prost(message, optional, tag = "1")]
    pub special_ids: Option<SpecialIds>,
    #[prost(message, required, tag = "2")]
    pub vocabulary: VocabularyProto,
    #[prost(message, required, tag = "3")]
    pub output_blocklist_ids: BlocklistProto,
}

#[derive(Message)]
pub struct VocabularyProto {
    #[prost(message, optional, tag = "2")]
    pub index: Option<TokenListProto>,
}

#[derive(Message)]
pub struct TokenListProto {
    /// The tokens are read as bytes, so that an error can show one that is not UTF-8.
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub tokens: Vec<Bytes>,
}

#[derive(Message)]
pub struct BlocklistProto {
    #[prost(int32, repeated, tag = "1")]
    pub ids: Vec<i32>,
}

/// Decodes a description, without checking the rules of dictionaries.
pub fn parse(bytes: &[u8]) -> Result<DictionaryDescription> {
    let mut rest = Bytes::copy_from_slice(bytes);
    DictionaryDescription::decode(&mut rest).map_err(|error| {
        let offset = bytes.len() - rest.len();
        Error::data(format!("this is no dictionary, or a damaged one: {error}, at byte {offset}"))
    })
}

/// The bytes that Federated Compute's `from_tokens` writes.
pub fn write(special: SpecialIds, tokens: &[&[u8]], blocklist: &[i32]) -> Vec<u8> {
    let tokens = tokens.iter().map(|token| Bytes::copy_from_slice(token)).collect();
    let description = DictionaryDescription {
        special_ids: (special != SpecialIds::default()).then_some(special),
        vocabulary: VocabularyProto { index: Some(TokenListProto { tokens }) },
        output_blocklist_ids: BlocklistProto { ids: blocklist.to_vec() },
    };
    description.encode_to_vec()
}
