//! Names, settings and the cache, none of which needs a server.

#[cfg(feature = "hub")]
mod download;
#[cfg(feature = "hub")]
mod server;

use std::fs;
use std::path::Path;

use super::{HubSettings, Repo};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn settings(home: &Path, variables: &[(&str, &str)]) -> HubSettings {
    let lookup = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
    HubSettings::from_variables(lookup, home)
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn only_hub_names_are_accepted() {
    let open = |name| Repo::with_settings(name, settings(Path::new("nowhere"), &[]));
    for name in ["gpt2", "a-b/c_d.e", "a/b@v1.0", "a/b@refs/pr/3"] {
        assert!(open(name).is_ok(), "{name}");
    }
    for name in ["", "../b", "/a", "a/", "a/b/c", "a--b", "a b", "é", "a.git", "a@", "a@../x"] {
        assert!(open(name).err().unwrap().to_string().contains("not a valid hub name"), "{name}");
    }
    let repo = open("a/b").unwrap();
    for filename in ["", "../x", "/x", "a\\b"] {
        assert!(repo.file(filename).unwrap_err().to_string().contains("not a valid file name"));
    }
}

#[test]
fn the_most_specific_variable_places_the_cache() {
    let all = [("HF_HUB_CACHE", "~/c"), ("HF_HOME", "/h"), ("XDG_CACHE_HOME", "/x")];
    let expected = ["/me/c", "/h/hub", "/x/huggingface/hub", "/me/.cache/huggingface/hub"];
    for (skipped, cache) in expected.iter().enumerate() {
        assert_eq!(settings(Path::new("/me"), &all[skipped..]).cache, Path::new(cache));
    }
}

#[test]
fn the_token_comes_from_a_variable_or_a_file_unless_disabled() {
    let home = tempfile::tempdir().unwrap();
    write(&home.path().join(".cache/huggingface/token"), "saved\n");
    write(&home.path().join("other"), "other");
    let token = |variables| settings(home.path(), variables).token();
    assert_eq!(token(&[("HF_TOKEN", "")]).as_deref(), Some("saved"));
    assert_eq!(token(&[("HF_TOKEN_PATH", "~/other")]).as_deref(), Some("other"));
    assert_eq!(token(&[("HF_TOKEN", "given")]).as_deref(), Some("given"));
    assert_eq!(token(&[("HF_TOKEN", "given"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "on")]), None);
}

#[test]
fn offline_a_cached_model_answers_and_another_is_an_error() {
    let home = tempfile::tempdir().unwrap();
    let settings = settings(home.path(), &[("TRANSFORMERS_OFFLINE", "true")]);
    let model = settings.cache.join("models--a--b");
    let vocab = model.join("snapshots").join(COMMIT).join("vocab.txt");
    write(&model.join("refs/main"), COMMIT);
    write(&vocab, "words");

    for name in ["a/b".to_owned(), format!("a/b@{COMMIT}")] {
        let repo = Repo::with_settings(&name, settings.clone()).unwrap();
        assert_eq!(repo.cached("vocab.txt"), Some(vocab.clone()));
        assert_eq!(repo.file("vocab.txt").unwrap(), Some(vocab.clone()));
        assert_eq!(repo.file("merges.txt").unwrap(), None);
    }
    for name in ["a/c", "a/b@dev"] {
        let error = Repo::with_settings(name, settings.clone()).unwrap().file("x").unwrap_err();
        assert!(error.to_string().contains("not in the cache"), "{error}");
    }
}
