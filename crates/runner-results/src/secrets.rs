//! Keeping secrets out of rows. Tables are passed around, as files of parameters are not.

use serde_json::{Map, Value};

const HIDDEN: &str = "(hidden)";
/// Whole words, since `max_tokens` and `tokenizer` are what a sweep is about.
const SECRET_WORDS: [&str; 7] =
    ["token", "secret", "password", "passwd", "credential", "credentials", "apikey"];

pub(crate) fn without_secrets(values: impl IntoIterator<Item = (String, String)>) -> Map<String, Value> {
    let shown = |(name, value): (String, String)| {
        let value = without_secret(&name, &value);
        (name, value.into())
    };
    values.into_iter().map(shown).collect()
}

/// Hides all of a value that is named like a secret, or else the password of each URL in it.
pub(crate) fn without_secret(name: &str, value: &str) -> String {
    let lower = name.to_lowercase();
    if lower.ends_with("_key") || lower.split(['_', '.', '-']).any(|word| SECRET_WORDS.contains(&word)) {
        return HIDDEN.into();
    }
    let mut parts = Vec::from_iter(value.split("://").map(String::from));
    for part in &mut parts[1..] {
        let authority = part.split(['/', ' ']).next().unwrap_or_default();
        if let Some(at) = authority.rfind('@')
            && let Some(colon) = authority[..at].find(':')
        {
            part.replace_range(colon + 1..at, HIDDEN);
        }
    }
    parts.join("://")
}
