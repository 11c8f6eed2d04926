//! A command line's values, to and from the form in which other commands get them.

use std::path::PathBuf;

use pipeline::Overrides;
use steering::Values;

/// They then hold in any folder.
pub fn values_of(overrides: &Overrides) -> Values {
    let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
    Values {
        params_files: overrides.params_files.iter().map(absolute).collect(),
        params: overrides.params.clone(),
        resources: overrides.resources.clone(),
    }
}

/// The way back.
///
/// # Errors
/// A settings file is gone, or is a pipe that only the command which named it could read.
pub fn overrides_of(values: &Values) -> Result<Overrides, String> {
    if let Some(file) = values.params_files.iter().find(|file| !file.is_file()) {
        return Err(format!("{} cannot be read twice", file.display()));
    }
    let Values { params_files, params, resources } = values.clone();
    Ok(Overrides { params_files, params, resources })
}
