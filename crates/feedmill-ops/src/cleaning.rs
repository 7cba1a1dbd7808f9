//! Ops that clean text: `replace` and `normalize_text`.

use std::borrow::Cow;

use feedmill_core::{Result, Value};
use feedmill_op::{Action, Keys, builds, choices, declare};
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use crate::closures::map_field_owned;
use crate::patterns::{compile, replacement, text_of};

declare! {
    /// Replaces each match of a regular expression in a text, or in lists of texts.
    ///
    /// The syntax is that of Rust's `regex` crate, whose time is linear in the text. It is close to
    /// Python's, but has no look-around and no backreference, and `$` does not match before a last
    /// line feed unless the pattern starts with `(?m)`.
    ///
    /// Example: `replace(r"\s+", " ")`
    Replace as "replace", keyed "text" => "text" {
        /// The regular expression.
        pattern: String,
        /// What takes a match's place. As for `re.sub`, `\1` and `\g<name>` stand for its groups.
        by: String,
    }
}

builds!(Replace, |op, _| {
    let pattern = compile(&op.pattern)?;
    let by = replacement(&pattern, &op.by)?;
    on_texts(op.keys, move |text| pattern.replace_all(text, &by))
});

#[derive(Clone, Copy)]
enum Form {
    Nfc,
    Nfkc,
    Nfd,
    Nfkd,
}

choices!(Form {
    "NFC" => Form::Nfc,
    "NFKC" => Form::Nfkc,
    "NFD" => Form::Nfd,
    "NFKD" => Form::Nfkd,
});

declare! {
    /// Brings a text, or lists of texts, into one of Unicode's normal forms.
    ///
    /// Example: `normalize_text("NFKC")`
    NormalizeText as "normalize_text", keyed "text" => "text" {
        /// `"NFC"` joins letters with their accents, and `"NFD"` parts them. The forms with a K also
        /// make ligatures, wide letters and the like plain.
        form: Form = r#""NFC""#,
    }
}

builds!(NormalizeText, |op, _| {
    on_texts(op.keys, move |text| match op.form {
        Form::Nfc => ComposingNormalizerBorrowed::new_nfc().normalize(text),
        Form::Nfkc => ComposingNormalizerBorrowed::new_nfkc().normalize(text),
        Form::Nfd => DecomposingNormalizerBorrowed::new_nfd().normalize(text),
        Form::Nfkd => DecomposingNormalizerBorrowed::new_nfkd().normalize(text),
    })
});

/// An op that makes a `change` to each text of a field. A borrowed result stands for no change.
fn on_texts(
    keys: Keys,
    change: impl Fn(&str) -> Cow<str> + Send + Sync + 'static,
) -> Result<Action> {
    map_field_owned(keys, move |mut value| change_texts(&mut value, &change).map(|()| value))
}

fn change_texts(value: &mut Value, change: &impl Fn(&str) -> Cow<str>) -> Result<()> {
    match value {
        Value::List(items) => {
            return items.iter_mut().try_for_each(|item| change_texts(item, change));
        }
        // A reader may give an empty list as an array.
        Value::Array(array) if array.shape() == [0] => return Ok(()),
        _ => {}
    }
    if let Cow::Owned(text) = change(text_of(value)?) {
        *value =
            if let Value::Bytes(_) = value { Value::Bytes(text.into()) } else { Value::Text(text) };
    }
    Ok(())
}
