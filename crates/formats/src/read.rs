//! The ways in.

use std::path::Path;

use taskgraph::{Machine, NamedPlan};

use crate::error::Fault;
use crate::foreign::{csv, dax, dot, matrix, saga, stg, wfformat};
use crate::native::sink::PipelineSchema;
use crate::{Document, Error, Format, native, text};

/// Reads a file, in the format that its extension and, for JSON, its top-level keys show.
///
/// # Errors
///
/// If the extension is unknown, or as for [`read_as`].
pub fn read(path: impl AsRef<Path>) -> Result<Document, Error> {
    read_with(path.as_ref(), None)
}

/// Reads a file in this format, whatever its extension.
///
/// # Errors
///
/// If it cannot be opened or breaks the format's rules. Cycles, and tasks that fit on no device,
/// are found later, by [`Problem::new`](taskgraph::Problem::new).
pub fn read_as(path: impl AsRef<Path>, format: Format) -> Result<Document, Error> {
    read_with(path.as_ref(), Some(format))
}

/// Reads a file with a schema for pipelines, in this format or else that of its extension.
pub fn read_with<P: PipelineSchema>(path: &Path, format: Option<Format>) -> Result<Document<P>, Error> {
    let Some(format) = format.or_else(|| Format::of_path(path)) else {
        let error = match path.metadata() {
            Err(error) => Error::new(error),
            Ok(found) if found.is_dir() => Error::new("this is a folder; name a file in it"),
            Ok(_) => {
                Error::new(format!("the extension does not tell the format; name one of {}", Format::names()))
            }
        };
        return Err(error.in_file(path));
    };
    if format == Format::Csv {
        return csv::read(path).map(Document::widened);
    }
    let streamed = (format == Format::Json).then(|| native::stream_if_huge(path)).flatten();
    streamed.map_or_else(|| text::with_file(path, |text| parse_with(text, format)), Ok)
}

/// Reads text in this format.
///
/// # Errors
///
/// As for [`read_as`], and for [`Format::Csv`], which takes three files.
pub fn parse(text: &str, format: Format) -> Result<Document, Error> {
    parse_with(text, format)
}

/// Reads text with a schema for pipelines.
pub fn parse_with<P: PipelineSchema>(text: &str, format: Format) -> Result<Document<P>, Error> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(Error::new("the file is empty"));
    }
    let document = match if format == Format::Json { Format::of_json(text) } else { format } {
        Format::Json => return native::json(text).map_err(|fault| fault.locate(text)),
        Format::Toml => return native::toml(text).map_err(|fault| fault.locate(text)),
        Format::Matrix => matrix::read(text),
        Format::WfFormat => wfformat::read(text),
        Format::Dax => dax::read(text),
        Format::Dot => dot::read(text),
        Format::Stg => stg::read(text),
        Format::Saga => saga::read(text),
        Format::Csv => Err(Fault::new("a CSV graph is three files, so it is read by path")),
    };
    document.map(Document::widened).map_err(|fault| fault.locate(text))
}

/// Reads the devices and links of a machine file, or of any other file that lists devices.
///
/// # Errors
///
/// As for [`read`], and if it lists no devices or they make no valid machine.
pub fn read_machine(path: impl AsRef<Path>) -> Result<Machine, Error> {
    let path = path.as_ref();
    let machine = read(path)?.machine.ok_or_else(|| Error::new("it lists no `devices`").in_file(path))?;
    machine.validate().map_err(|error| Error::new(error).in_file(path))?;
    Ok(machine)
}

/// Reads a plan in JSON. [`NamedPlan::resolve`] matches it to a problem.
///
/// # Errors
///
/// If the file cannot be opened or is not a plan.
pub fn read_plan(path: impl AsRef<Path>) -> Result<NamedPlan<'static>, Error> {
    text::with_file(path.as_ref(), |text| {
        serde_json::from_str(text)
            .map_err(|error| Fault::from(error).within(Some("not a plan".into())).locate(text))
    })
}
