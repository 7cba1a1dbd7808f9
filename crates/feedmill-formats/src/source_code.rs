//! Tells source code and Markdown from other text by a file's name.

use std::path::Path;

use feedmill_storage::Object;

use crate::compression::{Compression, extension};

/// The extensions of programs, markup and configuration, in sorted order.
#[rustfmt::skip]
const EXTENSIONS: &[&str] = &[
    "ada", "adb", "adoc", "ads", "agda", "asciidoc", "asm", "astro", "awk", "bash", "bat", "bazel",
    "bib", "bzl", "c", "c++", "cbl", "cc", "cfg", "cjs", "clj", "cljc", "cljs", "cmake", "cmd",
    "cob", "coffee", "conf", "cpp", "cr", "cs", "csh", "csproj", "css", "cts", "cu", "cuh", "cxx",
    "d", "dart", "diff", "dockerfile", "el", "elm", "erl", "ex", "exs", "f", "f03", "f77", "f90",
    "f95", "fish", "fs", "fsx", "glsl", "go", "gradle", "graphql", "groovy", "h", "h++", "hcl",
    "hh", "hlsl", "hpp", "hrl", "hs", "htm", "html", "hxx", "ini", "ino", "java", "jinja", "jl",
    "js", "jsx", "kt", "kts", "lean", "less", "lhs", "lisp", "lua", "m", "markdown", "md", "mdown",
    "mdx", "mjs", "mk", "mkd", "ml", "mli", "mm", "mojo", "mts", "nim", "nix", "pas", "patch",
    "php", "pl", "pm", "proto", "ps1", "psm1", "pxd", "py", "pyi", "pyw", "pyx", "qmd", "r", "rake",
    "rb", "rkt", "rmd", "rs", "rst", "s", "sass", "scala", "scm", "scss", "sh", "sol", "sql", "sv",
    "svelte", "swift", "tcl", "tex", "tf", "toml", "ts", "tsx", "v", "vb", "vhd", "vhdl", "vim",
    "vue", "wgsl", "xhtml", "xml", "xsl", "yaml", "yml", "zig", "zsh",
];

/// The whole names of such files, in lower case.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "cmakelists.txt", "containerfile", "dockerfile", "gemfile", "gnumakefile", "jenkinsfile",
    "justfile", "makefile", "makefile.am", "makefile.in", "rakefile", "requirements.txt",
    "vagrantfile",
];

/// The extensions that are also codes of languages, as in a parallel corpus's `train.cs`.
const LANGUAGES: &[&str] = &["cs", "el", "mk", "ml", "pl", "sh", "sv", "ts"];

/// A file with such an extension is a corpus, and no program, from this size on.
const CORPUS_BYTES: u64 = 1 << 20;

/// What a file of text holds, going by its name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextKind {
    SourceCode,
    /// `.txt` or `.text`.
    Plain,
    Unknown,
}

impl TextKind {
    pub fn of(object: &Object) -> TextKind {
        let name = inner_name(&object.path);
        match name.rsplit_once('.') {
            Some((stem, code)) if is_corpus(stem, code, object.size) => TextKind::Unknown,
            _ if is_listed(&name) => TextKind::SourceCode,
            Some((_, "txt" | "text")) => TextKind::Plain,
            _ => TextKind::Unknown,
        }
    }
}

/// Whether the file is named as source code or Markdown is.
pub(crate) fn is_source_code(path: &Path) -> bool {
    is_listed(&inner_name(path))
}

fn is_listed(name: &str) -> bool {
    let by_extension = |(_, extension)| EXTENSIONS.binary_search(&extension).is_ok();
    NAMES.contains(&name) || name.rsplit_once('.').is_some_and(by_extension)
}

/// The file's name in lower case, without the extension of its compression.
fn inner_name(path: &Path) -> String {
    let mut name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    if Compression::from_name(path) != Compression::None {
        name.truncate(name.len() - extension(path).len() - 1);
    }
    name
}

/// Whether the file `stem.language` is one side of a parallel corpus, such as `news.cs-en.cs`.
fn is_corpus(stem: &str, language: &str, size: u64) -> bool {
    let is_pair = |part: &str| {
        part.split_once('-').is_some_and(|(from, to)| from == language || to == language)
    };
    let is_split = match stem {
        "corpus" | "valid" => true,
        // `train.sh` and `dev.ts` are far more often programs.
        "train" | "dev" => !matches!(language, "mk" | "sh" | "ts"),
        _ => false,
    };
    LANGUAGES.contains(&language)
        && (size >= CORPUS_BYTES || stem.split('.').any(is_pair) || is_split)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_extensions_are_sorted_for_the_search() {
        assert!(super::EXTENSIONS.is_sorted());
    }
}
