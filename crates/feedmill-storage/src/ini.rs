//! The INI files in which AWS's tools and `huggingface_hub` keep profiles and tokens.

use std::collections::BTreeMap;

pub type Section = BTreeMap<String, String>;

/// The sections of `text` by name. A setting that is indented under an empty one, `s3 =`, gets a
/// name such as `s3.endpoint_url`.
pub fn parse(text: &str) -> BTreeMap<String, Section> {
    let mut sections = BTreeMap::<String, Section>::new();
    let (mut section, mut parent) = (String::new(), None::<(String, usize)>);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            (section, parent) = (name.into(), None);
            sections.entry(section.clone()).or_default();
        } else if let Some((name, value)) = line.split_once('=')
            && let Some(settings) = sections.get_mut(&section)
            && !line.starts_with(['#', ';'])
        {
            let (mut name, value) = (name.trim().to_lowercase(), value.trim());
            match &parent {
                Some((parent, outer)) if indent > *outer => name = format!("{parent}.{name}"),
                _ => parent = value.is_empty().then(|| (name.clone(), indent)),
            }
            settings.insert(name, value.into());
        }
    }
    sections
}
