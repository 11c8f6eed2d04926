//! hetsched's own files. JSON and TOML share one reader, which hands each task to the graph as it ends.

mod as_typed;
mod gpus;
mod items;
mod machine;
mod pieces;
mod pipeline;
mod shapes;
mod sink;
mod slurm;
mod table;
mod task;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::de::value::MapDeserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::machine::Hardware;
use self::pieces::Pieces;
use self::pipeline::PipelineSink;
use self::sink::{GraphSink, Sink};
use self::table::{Fields, Rows, Subject, Table};
use crate::error::Fault;
use crate::values::Version;
use crate::{Document, Work};

/// Text in memory is read faster than a stream, and lets errors quote their line, but it takes room.
const STREAM_ABOVE_BYTES: u64 = 256 << 20;
/// Up to this size, TOML is left to its parser alone. Beyond it, the parser's tree would take over 100 MB.
const CUT_ABOVE_BYTES: usize = if cfg!(fuzzing) { 0 } else { 4 << 20 };

pub(crate) fn json(text: &str) -> Result<Document, Fault> {
    graph_or_pipeline(&Input::Json(text))
}

pub(crate) fn toml(text: &str) -> Result<Document, Fault> {
    if text.len() > CUT_ABOVE_BYTES { toml_in_pieces(text) } else { graph_or_pipeline(&Input::Toml(text)) }
}

fn toml_in_pieces(text: &str) -> Result<Document, Fault> {
    let pieces = Pieces::of(text)?;
    match DeTable::parse(&pieces.rest) {
        Ok(rest) if pieces.are_apart(|key| rest.get_ref().contains_key(key)) => {
            graph_or_pipeline(&Input::TomlPieces(text, &pieces, rest))
        }
        _ => graph_or_pipeline(&Input::Toml(text)),
    }
}

/// Reads a huge problem without holding its text. Anything else, errors included, is left to [`json`].
pub(crate) fn stream_if_huge(path: &Path) -> Option<Document> {
    path.metadata().ok().filter(|found| found.len() > STREAM_ABOVE_BYTES)?;
    let file = BufReader::with_capacity(1 << 16, File::open(path).ok()?);
    let mut root = Root::<GraphSink<'_>>::default();
    root.read_json(serde_json::Deserializer::from_reader(file)).and_then(|()| root.finish()).ok()
}

enum Input<'de> {
    Json(&'de str),
    Toml(&'de str),
    TomlPieces(&'de str, &'de Pieces, Spanned<DeTable<'de>>),
}

impl Input<'_> {
    fn text(&self) -> &str {
        let (Self::Json(text) | Self::Toml(text) | Self::TomlPieces(text, ..)) = self;
        text
    }
}

/// Reads into a graph, and starts again at the first key that only a pipeline has.
fn graph_or_pipeline(input: &Input<'_>) -> Result<Document, Fault> {
    let mut root = Root::<GraphSink<'_>>::default();
    match root.read_all(input) {
        Err(_) if root.sink.met_pipeline_key() => {
            drop(root);
            read_pipeline(input).and_then(|document| with_numbers_as_typed(document, input))
        }
        // `cores = 0` may have come before the key that allows it.
        Err(fault) if !input.text().contains("resources") => Err(fault),
        Err(fault) => match read_pipeline(input) {
            Ok(document) if uses_resources(&document) => with_numbers_as_typed(document, input),
            _ => Err(fault),
        },
        Ok(()) => root.finish(),
    }
}

fn uses_resources(document: &Document) -> bool {
    let Work::Pipeline(pipeline) = &document.work else { return false };
    pipeline.tasks.iter().any(|task| !task.extras().resources.is_empty())
}

fn read_pipeline(input: &Input<'_>) -> Result<Document, Fault> {
    let mut root = Root::<PipelineSink<'_>>::default();
    root.read_all(input).and_then(|()| root.finish())
}

fn with_numbers_as_typed(document: Document, input: &Input<'_>) -> Result<Document, Fault> {
    let Work::Pipeline(pipeline) = &document.work else { return Ok(document) };
    let has_fields = pipeline.tasks.iter().any(|task| task.extras().items.is_some());
    if !has_fields && pipeline.params.is_empty() && pipeline.items.is_empty() {
        return Ok(document);
    }
    let again = match *input {
        Input::Json(text) => as_typed::json(text).map(|text| read_pipeline(&Input::Json(&text))),
        Input::Toml(text) | Input::TomlPieces(text, ..) => {
            as_typed::toml(text).map(|text| read_pipeline(&Input::Toml(&text)))
        }
    };
    again.unwrap_or(Ok(document))
}

/// Places an error in a piece of the file, given where the piece's offsets lie in the whole.
fn toml_fault(origin: impl Fn(usize) -> usize) -> impl Fn(toml::de::Error) -> Fault {
    move |error| Fault::at_offset(origin(error.span().map_or(0, |span| span.start)), error.message())
}

#[derive(Default)]
struct Root<'de, S> {
    sink: S,
    hardware: Hardware<'de>,
    subject: Subject,
    version: Version,
}

impl<'de, S: Sink<'de>> Root<'de, S> {
    fn read_all(&mut self, input: &Input<'de>) -> Result<(), Fault> {
        let result = match input {
            Input::Json(text) => self.read_json(serde_json::Deserializer::from_str(text)),
            Input::Toml(text) => self.read_toml(text).map_err(toml_fault(|offset| offset)),
            Input::TomlPieces(text, pieces, rest) => self.read_pieces(text, pieces, rest.clone().into()),
        };
        result.map_err(|fault| fault.within(self.subject.take()))
    }

    fn read_json<R: serde_json::de::Read<'de>>(
        &mut self,
        mut input: serde_json::Deserializer<R>,
    ) -> Result<(), Fault> {
        Ok(Table(self).deserialize(&mut input).and_then(|()| input.end())?)
    }

    fn read_toml(&mut self, text: &'de str) -> Result<(), toml::de::Error> {
        Table(self).deserialize(toml::Deserializer::parse(text)?)
    }

    fn read_pieces(
        &mut self,
        text: &'de str,
        pieces: &Pieces,
        rest: toml::Deserializer<'de>,
    ) -> Result<(), Fault> {
        Table(self).deserialize(rest).map_err(toml_fault(|offset| pieces.origin(offset)))?;
        for list in &pieces.lists {
            for row in &list.rows {
                let piece = &text[row.clone()];
                let result = if list.inline {
                    let alone = |value| MapDeserializer::new(std::iter::once((list.key, vec![value])));
                    DeValue::parse(piece).and_then(|value| Table(self).deserialize(alone(value)))
                } else {
                    self.read_toml(piece)
                };
                result.map_err(toml_fault(|offset| row.start + offset))?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Document, Fault> {
        let network = self.hardware.network.map(|network| network.0);
        let (machine, warning) = self.hardware.finish()?;
        Ok(Document { work: self.sink.finish(self.version.0)?, machine, network, warning })
    }
}

impl<'de, S: Sink<'de>> Fields<'de> for Root<'de, S> {
    const WHAT: &'static str = "problem";
    const KEYS: &'static [&'static str] = &[
        "version",
        "devices",
        "network",
        "links",
        "tasks",
        "edges",
        "$schema",
        "params",
        "items",
        "defaults",
        "resources",
        "slurm",
        "shell",
        "check",
    ];

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        let Self { sink, hardware, subject, version } = self;
        match key {
            "version" => map.next_value().map(|stated| *version = stated),
            "devices" => map.next_value_seed(Rows::new(subject, &mut |device| hardware.device(device))),
            "links" => map.next_value_seed(Rows::new(subject, &mut |link| hardware.link(link))),
            "network" => map.next_value_seed(Table(hardware.network.insert(Default::default()))),
            "tasks" => map.next_value_seed(Rows::new(subject, &mut |task| Ok(sink.task(task)?))),
            "edges" => map.next_value_seed(Rows::new(subject, &mut |edge| Ok(sink.edge(edge)?))),
            "$schema" => map.next_value().map(|IgnoredAny| ()),
            _ => sink.pipeline_key(key, map),
        }
    }
}
