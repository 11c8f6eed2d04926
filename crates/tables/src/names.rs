//! When two spellings mean the same.

use unicode_normalization::UnicodeNormalization;

/// A column's words in lower case, joined by `_`: `Accession (exp)` is `accession_exp`. It is empty if there are none.
pub fn field_name(column: &str) -> String {
    let lower = folded(column);
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("_")
}

/// Whether two names of a column are the same but for letter case and the marks around their words.
pub fn are_alike(a: &str, b: &str) -> bool {
    if a == b {
        return true;
    }
    let field = field_name(a);
    !field.is_empty() && field == field_name(b)
}

/// Marks that show nothing, and come along when text is pasted: a soft hyphen, spaces of no width, and those of direction.
const INVISIBLE: [char; 6] = ['\u{ad}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{2060}', '\u{feff}'];

/// A text in lower case and one Unicode form, so that those which a reader takes for the same are equal.
pub fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.to_lowercase().nfkc().filter(|letter| !INVISIBLE.contains(letter)).collect()
}
