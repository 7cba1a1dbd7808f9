//! Counts of what a pipeline did, which travel with the batches that they belong to.

macro_rules! tally {
    ($($(#[doc = $doc:literal])+ $name:ident,)+) => {
        /// Counts of what a pipeline did.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub struct Tally { $($(#[doc = $doc])+ pub $name: u64,)+ }

        impl Tally {
            /// Each count with its name.
            pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
                [$((stringify!($name), self.$name),)+].into_iter()
            }
        }

        impl std::ops::AddAssign for Tally {
            fn add_assign(&mut self, other: Tally) {
                $(self.$name += other.$name;)+
            }
        }
    };
}

tally! {
    /// Records read.
    records,
    /// Their size.
    bytes,
    /// Records that a filter dropped.
    filtered,
    /// Bad records dropped under `errors="skip"`.
    skipped,
    /// Documents without a token, which make no row.
    empty,
    /// Lone surrogate escapes that became U+FFFD.
    replaced_surrogates,
    /// Rows handed over.
    rows,
    /// Batches handed over.
    batches,
    /// Tokens that the tokenizer made from the text.
    text_tokens,
    /// Those of them that are the unknown token.
    unknown_tokens,
    /// Those of them that could make no sentence pair.
    unused_tokens,
    /// Tokens cut from rows that were too long.
    truncated_tokens,
    /// Input tokens handed over, without the padding.
    tokens,
    /// Padding handed over.
    padding,
    /// Sentence pairs made.
    pairs,
    /// Those of them whose second segment follows the first.
    true_pairs,
    /// The boxes of words on pages.
    boxes,
    /// Those of them that had to be clamped to the page, or have their corners put in order.
    repaired_boxes,
    /// Images dropped in place of a swap, because the data has no other document.
    lone_images,
    /// Conversations, or pairs of them, that were encoded.
    conversations,
    /// Those of them that are longer than a row.
    overlong,
    /// The tokens of conversations that have a label.
    trained_tokens,
    /// The assistant's turns whose reasoning the template left out.
    dropped_reasoning,
    /// Control tokens that the messages spell out, which stay text.
    spelt_tokens,
}
