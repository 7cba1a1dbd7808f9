//! Captions in files of their own: `1.txt` beside `1.jpg`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use feedmill_storage::Object;

use super::kinds::{is_caption, is_image};

/// The text files that describe images.
#[derive(Default)]
pub struct Captions(HashMap<PathBuf, Object>);

impl Captions {
    /// Takes the captions out of `objects`, unless most text files have no image, as in a corpus
    /// with a few illustrations.
    pub fn take(objects: &mut Vec<Object>) -> Captions {
        let stem = |object: &Object| object.path.with_extension("");
        let texts = objects.iter().filter(|object| is_caption(&object.path)).count();
        let images = objects.iter().filter(|object| texts > 0 && is_image(&object.path));
        let stems: HashSet<_> = images.map(stem).collect();
        let mut captions = HashMap::new();
        if stems.is_empty() || 2 * stems.len() < texts {
            return Captions(captions);
        }
        // A second text of the same name stays, and is a stray file.
        for object in std::mem::take(objects) {
            let name = is_caption(&object.path).then(|| stem(&object));
            match name.filter(|name| stems.contains(name) && !captions.contains_key(name)) {
                Some(name) => _ = captions.insert(name, object),
                None => objects.push(object),
            }
        }
        Captions(captions)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The caption of `image`.
    pub fn of(&self, image: &Object) -> Option<&Object> {
        if self.is_empty() { None } else { self.0.get(&image.path.with_extension("")) }
    }
}
