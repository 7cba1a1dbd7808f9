//! Makes BERT's batches from a file of text, and resumes them from a saved state.
//!
//!     cargo run -p feedmill --example batches

use std::fs;

use feedmill::recipe::Syntax;
use feedmill::{Loader, Options, Pipeline, Value};

const TEXT: &str = "the mill grinds . the wheel turns .\nthe river runs . the wheel grinds .\n";
const VOCABULARY: &str = "[PAD] [UNK] [CLS] [SEP] [MASK] . grinds mill river runs the turns wheel";
const RECIPE: &str = r#"read("corpus.txt") | shuffle | repeat | bert("vocab.txt", 16) | batch(2)"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A hub name such as "google-bert/bert-base-uncased" would do in place of the vocabulary.
    let folder = tempfile::tempdir()?;
    let recipe = folder.path().join("train.mill");
    fs::write(folder.path().join("corpus.txt"), TEXT)?;
    fs::write(folder.path().join("vocab.txt"), VOCABULARY.replace(' ', "\n"))?;
    fs::write(&recipe, RECIPE)?;

    let pipeline = Pipeline::from_file(&recipe, &Syntax::default())?;
    let options = Options { seed: 7, ..Options::default() };
    let mut loader = Loader::new(&pipeline, options.clone())?;
    for batch in loader.by_ref().take(2) {
        for (name, value) in batch?.iter() {
            if let Value::Array(array) = value {
                println!("{name} {:?}: {:?}", array.shape(), array.data());
            }
        }
    }

    let saved = loader.state().to_string();
    let mut resumed = Loader::new(&pipeline, options)?;
    resumed.load_state(&serde_json::from_str(&saved)?, true)?;
    assert_eq!(resumed.next_batch()?, loader.next_batch()?);
    println!("a state of {} bytes gave the same third batch", saved.len());
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
