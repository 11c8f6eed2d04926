//! A file's bytes as text.

use std::path::Path;

use crate::Error;
use crate::error::Fault;

/// Hands the file's text to `read`, and names the file in any error.
pub fn with_file<T>(path: &Path, read: impl FnOnce(&str) -> Result<T, Error>) -> Result<T, Error> {
    let result = std::fs::read(path).map_err(Error::new).and_then(|bytes| {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            return Err(Fault::at_offset(offset, "this is not UTF-8 text; save it as UTF-8").locate(&text));
        }
        read(&text)
    });
    result.map_err(|error| error.in_file(path))
}
