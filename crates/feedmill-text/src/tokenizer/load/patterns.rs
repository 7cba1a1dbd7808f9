//! The published split patterns, and the fastest way to run each.

use super::components::Needle;
use crate::tokenizer::model::pattern::Pattern;
use crate::tokenizer::split::{Behavior, MatchFinder, SplitStep, Splitter};
use crate::tokenizer::words::{CutRule, PatternFamily, WordCuts};

/// The pattern that `ByteLevel` has built in.
pub const GPT2: &str =
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
pub const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
pub const QWEN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
pub const QWEN3_5: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// Llama 3's, but for keeping the whitespace at a text's end together.
pub const CL100K: &str = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s";
pub const O200K: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
pub const KIMI: &str = r"[\p{Han}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const DEEPSEEK: [&str; 3] = [
    r"\p{N}{1,3}",
    "[\u{4E00}-\u{9FA5}\u{3040}-\u{309F}\u{30A0}-\u{30FF}]+",
    r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"##,
];
/// Older files lack the two tokens at its start.
pub const CLIP: &str =
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+";
const CLIP_TOKENS: &str = r"<\|startoftext\|>|<\|endoftext\|>|";

/// How a text is cut into chunks, and a chunk into words.
pub struct WordRules {
    pub cut_rule: CutRule,
    pub pattern: Pattern,
}

/// A step before `ByteLevel`, as a file gives it.
pub struct RegexSplit {
    pub regex: String,
    pub behavior: Behavior,
    pub invert: bool,
}

impl RegexSplit {
    pub fn new(needle: &Needle, behavior: Behavior, invert: bool) -> RegexSplit {
        let regex = match needle {
            Needle::Regex(regex) => regex.clone(),
            Needle::String(text) => fancy_regex::escape(text).into_owned(),
        };
        RegexSplit { regex, behavior, invert }
    }

    pub fn isolating(regex: &str) -> RegexSplit {
        RegexSplit { regex: regex.into(), behavior: Behavior::Isolated, invert: false }
    }

    pub fn compile(&self) -> Option<SplitStep> {
        let RegexSplit { ref regex, behavior, invert } = *self;
        Some(SplitStep { finder: MatchFinder::of_hugging_face(regex)?, behavior, invert })
    }

    fn keeps_only_matches(&self) -> bool {
        self.behavior == Behavior::Removed && self.invert
    }
}

impl WordRules {
    /// The rules for a pattern that is written out as code.
    pub fn written(pattern: Pattern) -> WordRules {
        let cut_rule = match pattern {
            Pattern::Gpt2Digits { .. } => CutRule::Gpt2Digits,
            Pattern::Llama { .. } => CutRule::Llama,
            _ => CutRule::Gpt2,
        };
        WordRules { cut_rule, pattern }
    }

    /// The rules for any steps.
    pub fn general(steps: Vec<SplitStep>) -> WordRules {
        WordRules { cut_rule: CutRule::Listed(Splitter(steps)), pattern: Pattern::Whole }
    }

    /// The rules for tiktoken's `pattern`, which drops any text that it does not match.
    pub fn of_tiktoken(pattern: &str) -> Result<WordRules, String> {
        let (behavior, invert) = (Behavior::Removed, true);
        match WordRules::published(&[RegexSplit { regex: pattern.into(), behavior, invert }]) {
            Some(rules) => Ok(rules),
            None => {
                let finder = MatchFinder::new(pattern)?;
                Ok(WordRules::general(vec![SplitStep { finder, behavior, invert }]))
            }
        }
    }

    /// The rules for `splits`, if they are those of a model that has rules of its own.
    pub fn published(splits: &[RegexSplit]) -> Option<WordRules> {
        // A line end means the same whether it is escaped or not.
        let spelled = |split: &RegexSplit| split.regex.replace('\r', r"\r").replace('\n', r"\n");
        let isolates = |split: &RegexSplit| split.behavior == Behavior::Isolated;
        let family = match splits {
            // The matches cover the text, so keeping only them is the same as isolating them.
            [split] if isolates(split) || split.keeps_only_matches() => match &*spelled(split) {
                GPT2 => return Some(WordRules::written(Pattern::Gpt2)),
                LLAMA3 => return Some(WordRules::written(Pattern::Llama { digits: 3 })),
                QWEN => return Some(WordRules::written(Pattern::Llama { digits: 1 })),
                QWEN3_5 => PatternFamily::Marked,
                O200K | TEKKEN => PatternFamily::Cased,
                KIMI => PatternFamily::Kimi,
                _ => return None,
            },
            [clip, gpt2] if clip.keeps_only_matches() && isolates(gpt2) && gpt2.regex == GPT2 => {
                let known = [CLIP, &CLIP[CLIP_TOKENS.len()..]];
                known.contains(&&*clip.regex).then_some(PatternFamily::Clip)?
            }
            _ if splits.iter().all(isolates) && splits.iter().map(spelled).eq(DEEPSEEK) => {
                PatternFamily::DeepSeek
            }
            _ => return None,
        };
        let splitter = Splitter(splits.iter().map(RegexSplit::compile).collect::<Option<_>>()?);
        let whole_letters = matches!(family, PatternFamily::Marked | PatternFamily::DeepSeek);
        Some(WordRules {
            cut_rule: CutRule::Words(Box::new(WordCuts::new(family))),
            pattern: Pattern::Compiled { splitter, whole_letters },
        })
    }
}
