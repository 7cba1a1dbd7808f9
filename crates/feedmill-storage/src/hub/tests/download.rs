//! Downloads from a scripted hub.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use super::server::{MockServer, reply};
use super::{COMMIT, HubSettings, Repo, settings};

const TOKEN: &str = "made-up-token";
const LATER_COMMIT: &str = "ffffffffffffffffffffffffffffffffffffffff";

/// A hub with an empty cache of its own.
struct Hub {
    server: MockServer,
    settings: HubSettings,
    _home: TempDir,
}

impl Hub {
    fn new(script: impl Fn(&str, usize) -> String + Send + 'static) -> Hub {
        let (server, home) = (MockServer::start(script), tempfile::tempdir().unwrap());
        let variables = [
            ("HF_ENDPOINT", server.url.as_str()),
            ("HF_TOKEN", TOKEN),
            ("HF_HUB_ETAG_TIMEOUT", "18446744073709551615"),
        ];
        let settings = settings(home.path(), &variables);
        Hub { server, settings, _home: home }
    }

    fn open(&self, name: &str) -> Repo {
        Repo::with_settings(name, self.settings.clone()).unwrap()
    }

    fn read(&self, filename: &str) -> Option<String> {
        self.open("a/b").file(filename).unwrap().map(|path| fs::read_to_string(path).unwrap())
    }

    /// The message and help for a file that cannot be had.
    fn failure(&self) -> String {
        let error = self.open("a/b").file("x").unwrap_err();
        assert!(!format!("{error} {error:?}").contains(TOKEN));
        assert_eq!(self.open("a/b").cached("x"), None);
        format!("{error}; {}", error.help().unwrap())
    }

    fn entry(&self, path: &str) -> PathBuf {
        self.settings.cache.join("models--a--b").join(path)
    }
}

fn file(text: &str) -> String {
    reply(200, &[("x-repo-commit", COMMIT), ("etag", &format!("W/\"tag{text}\""))], text)
}

#[test]
fn a_file_is_fetched_once_into_the_standard_layout() {
    let hub = Hub::new(|_, _| file("one"));
    for _ in 0..2 {
        assert_eq!(hub.read("sub/my file").as_deref(), Some("one"));
    }
    let requests = hub.server.requests();
    assert_eq!(requests.len(), 2);
    assert!(requests[0].starts_with("HEAD /a/b/resolve/main/sub/my%20file "));
    assert!(requests[1].starts_with(&format!("GET /a/b/resolve/{COMMIT}/sub/my%20file ")));
    assert_eq!(fs::read_to_string(hub.entry("refs/main")).unwrap(), COMMIT);
    #[cfg(unix)]
    assert_eq!(
        fs::read_link(hub.entry(&format!("snapshots/{COMMIT}/sub/my file"))).unwrap(),
        PathBuf::from("../../../blobs/tagone")
    );
}

#[test]
fn a_mirror_may_describe_a_file_only_in_answer_to_head() {
    let hub = Hub::new(|_, n| if n == 0 { file("one") } else { reply(200, &[], "one") });
    assert_eq!(hub.read("x").as_deref(), Some("one"));
}

#[test]
fn a_deleted_blob_is_fetched_again() {
    let hub = Hub::new(|_, _| file("one"));
    let path = hub.open("a/b").file("x").unwrap().unwrap();
    fs::remove_file(path.canonicalize().unwrap()).unwrap();
    assert_eq!(hub.read("x").as_deref(), Some("one"));
}

#[test]
fn a_missing_file_is_asked_for_once() {
    let headers = [("x-error-code", "EntryNotFound"), ("x-repo-commit", COMMIT)];
    let hub = Hub::new(move |_, _| reply(404, &headers, ""));
    assert_eq!((hub.read("x"), hub.read("x")), (None, None));
    assert_eq!(hub.server.requests().len(), 1);
    assert!(hub.entry(&format!(".no_exist/{COMMIT}/x")).is_file());
}

#[test]
fn a_bare_404_is_a_missing_file_only_if_the_model_exists() {
    let hub = Hub::new(
        |path, _| {
            if path.ends_with("/config.json") { file("") } else { reply(404, &[], "") }
        },
    );
    assert_eq!((hub.read("x"), hub.read("x")), (None, None));
    assert_eq!(hub.server.requests().len(), 2);
    assert!(!hub.entry(".no_exist").exists());

    let hub = Hub::new(|_, _| reply(404, &[], ""));
    assert!(hub.failure().contains("no such model"));
    assert!(!hub.entry("").exists());
}

#[test]
fn files_come_from_one_commit_though_the_branch_moves() {
    let moved = || reply(200, &[("x-repo-commit", LATER_COMMIT), ("etag", "new")], "new");
    let hub = Hub::new(
        move |path, n| if n == 0 || path.contains(COMMIT) { file("old") } else { moved() },
    );
    let repo = hub.open("a/b@refs/pr/1");
    for filename in ["x", "y"] {
        assert_eq!(fs::read_to_string(repo.file(filename).unwrap().unwrap()).unwrap(), "old");
    }
    assert!(hub.server.requests()[0].contains("/resolve/refs%2Fpr%2F1/x"));

    let hub = Hub::new(move |_, n| if n < 2 { file("old") } else { moved() });
    hub.read("y");
    assert!(hub.failure().contains("asked for commit"));
}

#[test]
fn the_token_follows_a_redirect_only_within_the_hub() {
    let storage = MockServer::start(|_, _| reply(200, &[("etag", "storage")], "big"));
    let location = format!("{}/object", storage.url);
    let hub = Hub::new(move |_, n| {
        let file = [
            ("x-repo-commit", COMMIT),
            ("x-linked-etag", "\"sha\""),
            ("x-linked-size", "3"),
            ("location", &location),
        ];
        if n % 2 == 0 { reply(307, &[("location", "/renamed")], "") } else { reply(302, &file, "") }
    });
    assert_eq!(hub.read("x").as_deref(), Some("big"));
    assert_eq!(hub.server.requests().iter().filter(|head| head.contains(TOKEN)).count(), 4);
    assert_eq!(storage.requests().len(), 1);
    assert!(!storage.requests()[0].contains(TOKEN));
    #[cfg(unix)]
    assert!(hub.entry("blobs/sha").is_file());
}

#[test]
fn passing_failures_are_retried() {
    let hub = Hub::new(|_, n| match n {
        0 => reply(503, &[], ""),
        1 => String::new(),
        3 => file("whole").strip_suffix("le").unwrap().to_owned(),
        _ => file("whole"),
    });
    assert_eq!(hub.read("x").as_deref(), Some("whole"));
}

#[test]
fn a_short_file_leaves_nothing_behind() {
    let headers = [("x-repo-commit", COMMIT), ("etag", "e"), ("x-linked-size", "9")];
    let hub = Hub::new(move |_, _| reply(200, &headers, "short"));
    assert!(hub.failure().contains("has 9 bytes, but 5 came"));
    assert!(!hub.entry("").exists());
}

#[test]
fn a_silent_hub_times_out() {
    let mut hub = Hub::new(|_, _| {
        std::thread::sleep(Duration::from_secs(5));
        file("late")
    });
    hub.settings.head_timeout = Duration::from_millis(30);
    assert!(hub.failure().contains("does not answer"));
}

#[test]
fn each_failure_says_what_to_do() {
    let coded = |status, code| reply(status, &[("x-error-code", code)], TOKEN);
    for (answer, expected) in [
        (coded(401, "RepoNotFound"), "check the spelling"),
        (coded(403, "GatedRepo"), "accept its terms"),
        (coded(404, "RevisionNotFound"), "no revision `main`"),
        (reply(401, &[], ""), "HF_TOKEN"),
        (reply(500, &[], ""), "HF_HUB_OFFLINE=1"),
        (reply(302, &[("location", "again")], ""), "names no commit"),
        (reply(200, &[], "<html>"), "names no commit"),
        (reply(200, &[("x-repo-commit", "../x"), ("etag", "e")], ""), "names no commit"),
        (reply(200, &[("x-repo-commit", COMMIT), ("etag", "../x")], ""), "no usable ETag"),
    ] {
        let failure = Hub::new(move |_, _| answer.clone()).failure();
        assert!(failure.contains(expected), "{failure}");
    }
}

#[test]
fn many_loaders_can_fill_one_cache_at_once() {
    let hub = Hub::new(|_, _| file("same"));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(hub.read("x").as_deref(), Some("same")));
        }
    });
    assert_eq!(fs::read_dir(hub.entry(&format!("snapshots/{COMMIT}"))).unwrap().count(), 1);
}
