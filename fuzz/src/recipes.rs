//! Recipes are only parsed. Running one would read whatever paths it names.

use feedmill::Pipeline;

/// What parses prints as something that parses to the same.
pub fn parse(input: &[u8]) {
    match Pipeline::parse(&String::from_utf8_lossy(input)) {
        Ok(pipeline) => {
            let printed = pipeline.to_string();
            assert_eq!(Pipeline::parse(&printed).unwrap().to_string(), printed);
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}
