//! Splits a text at its added tokens, as Hugging Face does with `split_special_tokens`.

use serde::{Deserialize, Serialize};

use super::matcher::Matcher;

/// A token that is matched before the model sees the text.
#[derive(Deserialize, Serialize, Clone, Default)]
#[serde(default)]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    pub special: bool,
    /// Whether it is matched after normalization.
    pub normalized: bool,
    pub single_word: bool,
    /// Whether it takes the whitespace before it.
    pub lstrip: bool,
    /// Whether it takes the whitespace after it.
    pub rstrip: bool,
}

impl AddedToken {
    /// A token with no flag set.
    pub fn new(content: impl Into<String>) -> AddedToken {
        AddedToken { content: content.into(), ..AddedToken::default() }
    }
}

/// A run of text with its offset, or an added token's id.
pub enum Segment<'a> {
    Text(usize, &'a str),
    Token(u32),
}

#[derive(Default)]
pub struct AddedTokens {
    matcher: Option<Matcher>,
    tokens: Vec<AddedToken>,
}

impl AddedTokens {
    /// Special tokens are never matched, but one hides any other token that starts inside it.
    pub fn new(tokens: Vec<AddedToken>) -> Result<Self, String> {
        if tokens.iter().all(|token| token.special) {
            return Ok(AddedTokens::default());
        }
        if let Some(token) = tokens.iter().find(|token| token.single_word && !token.special) {
            return Err(format!("the added token {:?} has `single_word` set", token.content));
        }
        let matcher = Matcher::new(tokens.iter().map(|token| &*token.content).zip(0..).collect())?;
        Ok(AddedTokens { matcher, tokens })
    }

    pub fn is_empty(&self) -> bool {
        self.matcher.is_none()
    }

    /// Hands over the tokens and the texts between them, none of which is empty.
    #[inline]
    pub fn split(&self, text: &str, mut each: impl FnMut(Segment)) {
        let mut done = 0;
        if let Some(matcher) = &self.matcher {
            let (mut search, mut from) = (matcher.search(text), 0);
            while let Some(found) = search.find(from) {
                from = found.end;
                let token = &self.tokens[found.value as usize];
                if token.special {
                    continue;
                }
                let before = text.get(done..found.start).unwrap_or("");
                let before = if token.lstrip { before.trim_end() } else { before };
                if !before.is_empty() {
                    each(Segment::Text(done, before));
                }
                each(Segment::Token(token.id));
                let rest = &text[found.end..];
                done = text.len() - if token.rstrip { rest.trim_start() } else { rest }.len();
            }
        }
        if done < text.len() {
            each(Segment::Text(done, &text[done..]));
        }
    }
}
