//! A task's files of metrics as one flat object.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde_json::{Map, Value};

/// Each row keeps its metrics for good, and a larger file is data.
const LARGEST_FILE: u64 = 4 << 20;
/// Python's `json` writes these, though JSON has no such words.
const NOT_FINITE: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Metrics {
    pub values: Map<String, Value>,
    /// What is wrong with the files.
    pub faults: Vec<String>,
}

impl Metrics {
    /// Adds a file. `name` is its path as the task has it, and `label` goes in front of keys that are taken.
    pub fn add_file(&mut self, name: &str, label: &str, path: &Path) {
        match read(path) {
            Ok(text) => self.add_text(name, label, &text),
            Err(error) => self.faults.push(format!("cannot read {name}: {error}")),
        }
    }

    fn add_text(&mut self, name: &str, label: &str, text: &str) {
        let text = text.trim_start_matches('\u{feff}');
        let finite = with_nulls(text);
        match serde_json::from_str(&finite) {
            Ok(Value::Object(object)) => {
                self.add_object(label, "", object);
                if finite != text {
                    self.faults.push(format!("{name} holds NaN or Infinity"));
                }
            }
            Ok(_) => self.faults.push(format!("{name} is no JSON object")),
            Err(error) => self.faults.push(format!("{name} is no JSON object: {error}")),
        }
    }

    fn add_object(&mut self, label: &str, prefix: &str, object: Map<String, Value>) {
        for (key, value) in object {
            let mut name = format!("{prefix}{key}");
            if let Value::Object(inner) = value {
                self.add_object(label, &format!("{name}."), inner);
                continue;
            }
            while self.values.contains_key(&name) {
                name = format!("{label}.{name}");
            }
            self.values.insert(name, value);
        }
    }
}

fn read(path: &Path) -> io::Result<String> {
    // Opening a pipe would wait for its writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(io::Error::other(format!("it has more than {} MiB", LARGEST_FILE >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// The text with `null` for each number that is not finite.
fn with_nulls(mut text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut is_in_string = false;
    let mut is_escaped = false;
    while let Some(next) = text.chars().next() {
        if !is_in_string && let Some(rest) = NOT_FINITE.iter().find_map(|word| text.strip_prefix(word)) {
            result.push_str("null");
            text = rest;
            continue;
        }
        if !is_in_string && (next == '-' || next.is_ascii_digit()) {
            let end = text.find(|it| !matches!(it, '0'..='9' | '+' | '-' | '.' | 'e' | 'E'));
            let (number, rest) = text.split_at(end.unwrap_or(text.len()));
            result.push_str(if number.parse().is_ok_and(f64::is_infinite) { "null" } else { number });
            text = rest;
            continue;
        }
        if next == '"' && !is_escaped {
            is_in_string = !is_in_string;
        }
        is_escaped = next == '\\' && !is_escaped;
        result.push(next);
        text = &text[next.len_utf8()..];
    }
    result
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(texts: &[(&str, &str)]) -> (Value, String) {
        let mut metrics = Metrics::default();
        for (name, text) in texts {
            metrics.add_text(name, "b", text);
        }
        (metrics.values.into(), metrics.faults.join("; "))
    }

    #[test]
    fn objects_are_flattened_and_a_second_file_takes_no_name_from_the_first() {
        let files = [
            ("a.json", "\u{feff}{\"val\": {\"f1\": 0.5, \"by\": [1, 2]},\r\n\"n\": 1}"),
            ("d/b.json", r#"{"n": 2}"#),
        ];
        assert_eq!(of(&files), (json!({"val.f1": 0.5, "val.by": [1, 2], "n": 1, "b.n": 2}), String::new()));
    }

    #[test]
    fn numbers_that_are_not_finite_become_null_and_strings_stay() {
        let (values, faults) =
            of(&[("m", r#"{"a": NaN, "b": [-Infinity, -1e999, 1e-2], "NaN \"NaN\\": "Infinity", "c": 1}"#)]);
        assert_eq!(values, json!({"a": null, "b": [null, null, 0.01], "NaN \"NaN\\": "Infinity", "c": 1}));
        assert_eq!(faults, "m holds NaN or Infinity");
    }

    #[test]
    fn anything_but_an_object_is_a_fault() {
        for text in ["", "0.5", "[1]", "{\"a\": 1", "{} {}", &"{\"a\":".repeat(10_000)] {
            let (values, faults) = of(&[("m", text)]);
            assert_eq!(values, json!({}));
            assert!(faults.starts_with("m is no JSON object"), "{faults}");
        }
    }
}
