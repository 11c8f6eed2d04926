//! hetsched's own files. JSON and TOML share one reader, which hands each task to the graph as it ends.

mod machine;
mod pieces;
pub(crate) mod shapes;
pub(crate) mod sink;
mod skim;
pub(crate) mod table;
pub(crate) mod task;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::de::value::MapDeserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::machine::Hardware;
use self::pieces::Pieces;
use self::sink::{GraphSink, PipelineSchema, Sink};
use self::skim::Skim;
use self::table::{Fields, Rows, Subject, Table};
use crate::Document;
use crate::error::Fault;
use crate::values::Version;

/// Text in memory is read faster than a stream, and lets errors quote their line, but it takes room.
const STREAM_ABOVE_BYTES: u64 = 256 << 20;
/// Up to this size, TOML is left to its parser alone. Beyond it, the parser's tree would take over 100 MB.
const CUT_ABOVE_BYTES: usize = if cfg!(fuzzing) { 0 } else { 4 << 20 };

pub(crate) fn json<P: PipelineSchema>(text: &str) -> Result<Document<P>, Fault> {
    graph_or_pipeline(&Input::json(text))
}

pub(crate) fn toml<P: PipelineSchema>(text: &str) -> Result<Document<P>, Fault> {
    if text.len() > CUT_ABOVE_BYTES { toml_in_pieces(text) } else { graph_or_pipeline(&Input::toml(text)) }
}

fn toml_in_pieces<P: PipelineSchema>(text: &str) -> Result<Document<P>, Fault> {
    let pieces = Pieces::of(text)?;
    match DeTable::parse(&pieces.rest) {
        Ok(rest) if pieces.are_apart(|key| rest.get_ref().contains_key(key)) => {
            graph_or_pipeline(&Input { text, syntax: Syntax::TomlPieces(&pieces, rest) })
        }
        _ => graph_or_pipeline(&Input::toml(text)),
    }
}

/// Reads a huge problem without holding its text. Anything else, errors included, is left to [`json`].
pub(crate) fn stream_if_huge<P: PipelineSchema>(path: &Path) -> Option<Document<P>> {
    path.metadata().ok().filter(|found| found.len() > STREAM_ABOVE_BYTES)?;
    let file = BufReader::with_capacity(1 << 16, File::open(path).ok()?);
    let mut root = Root::<GraphSink<'_, P>>::default();
    root.read_json(serde_json::Deserializer::from_reader(file)).and_then(|()| root.finish()).ok()
}

/// A file's text, in its syntax.
#[derive(Debug)]
pub struct Input<'de> {
    text: &'de str,
    syntax: Syntax<'de>,
}

#[derive(Debug)]
enum Syntax<'de> {
    Json,
    Toml,
    TomlPieces(&'de Pieces, Spanned<DeTable<'de>>),
}

impl<'de> Input<'de> {
    /// Text in JSON.
    pub fn json(text: &'de str) -> Self {
        Self { text, syntax: Syntax::Json }
    }

    /// Text in TOML.
    pub fn toml(text: &'de str) -> Self {
        Self { text, syntax: Syntax::Toml }
    }

    /// The whole text.
    pub fn text(&self) -> &'de str {
        self.text
    }

    /// Whether it is JSON, and not TOML.
    pub fn is_json(&self) -> bool {
        matches!(self.syntax, Syntax::Json)
    }

    /// Reads it all into a new sink.
    pub fn read<S: Sink<'de>>(&self) -> Result<Document<S::Pipeline>, Fault> {
        let mut root = Root::<S>::default();
        root.read_all(self)?;
        root.finish()
    }
}

/// Reads into a graph, and starts again if the file has a key that only a pipeline has.
fn graph_or_pipeline<P: PipelineSchema>(input: &Input<'_>) -> Result<Document<P>, Fault> {
    let mut root = Root::<GraphSink<'_, P>>::default();
    let Err(fault) = root.read_all(input) else { return root.finish() };
    let met_pipeline_key = root.sink.met_pipeline_key();
    drop(root);
    // What a graph refuses, such as a placeholder in `cores`, may come before the key that allows it.
    if met_pipeline_key || has_pipeline_key::<P>(input) { P::read(input) } else { Err(fault) }
}

fn has_pipeline_key<P: PipelineSchema>(input: &Input<'_>) -> bool {
    let mut root = Root::<Skim<P>>::default();
    // The reader that is chosen reports any fault.
    let _ = root.read_all(input);
    root.sink.met_pipeline_key
}

/// A fault of a whole TOML text.
pub fn toml_fault(error: toml::de::Error) -> Fault {
    fault_in_piece(|offset| offset)(error)
}

/// Places an error in a piece of the file, given where the piece's offsets lie in the whole.
fn fault_in_piece(origin: impl Fn(usize) -> usize) -> impl Fn(toml::de::Error) -> Fault {
    move |error| Fault::at_offset(origin(error.span().map_or(0, |span| span.start)), error.message())
}

#[derive(Default)]
struct Root<'de, S> {
    sink: S,
    hardware: Hardware<'de>,
    subject: Subject,
}

impl<'de, S: Sink<'de>> Root<'de, S> {
    fn read_all(&mut self, input: &Input<'de>) -> Result<(), Fault> {
        let text = input.text;
        let result = match &input.syntax {
            Syntax::Json => self.read_json(serde_json::Deserializer::from_str(text)),
            Syntax::Toml => self.read_toml(text).map_err(toml_fault),
            Syntax::TomlPieces(pieces, rest) => self.read_pieces(text, pieces, rest.clone().into()),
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
        Table(self).deserialize(rest).map_err(fault_in_piece(|offset| pieces.origin(offset)))?;
        for list in &pieces.lists {
            for row in &list.rows {
                let piece = &text[row.clone()];
                let result = if list.inline {
                    let alone = |value| MapDeserializer::new(std::iter::once((list.key, vec![value])));
                    DeValue::parse(piece).and_then(|value| Table(self).deserialize(alone(value)))
                } else {
                    self.read_toml(piece)
                };
                result.map_err(fault_in_piece(|offset| row.start + offset))?;
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Document<S::Pipeline>, Fault> {
        let network = self.hardware.network.map(|network| network.0);
        let (machine, warning) = self.hardware.finish()?;
        let warning = warning.into_iter().chain(self.sink.warning()).reduce(|a, b| format!("{a}; {b}"));
        let kinds = self.sink.take_kinds();
        Ok(Document { work: self.sink.finish()?, machine, network, warning, kinds })
    }
}

impl<'de, S: Sink<'de>> Fields<'de> for Root<'de, S> {
    const WHAT: &'static str = "problem";
    const KEYS: &'static [&'static str] = S::KEYS;
    const IS_OPEN: bool = S::IS_OPEN;

    fn read<A: MapAccess<'de>>(&mut self, key: &'static str, map: &mut A) -> Result<(), A::Error> {
        let Self { sink, hardware, subject } = self;
        match key {
            "version" => map.next_value().map(|Version(_)| ()),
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
