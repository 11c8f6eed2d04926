//! Pegasus DAX, with runtimes and sizes as the workflow generator's attributes, or as profiles and metadata.

use std::borrow::Cow;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use rustc_hash::FxHashMap;
use taskgraph::TaskId;

use super::dependencies::Dependencies;
use super::files::Files;
use super::repairs::Repairs;
use crate::Document;
use crate::draft::Draft;
use crate::error::{Fault, Quoted};

const MAX_DEPTH: usize = 64;

pub(crate) fn read(text: &str) -> Result<Document, Fault> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut dax = Dax::default();
    let (mut depth, mut roots) = (0, 0);
    loop {
        let offset = reader.buffer_position() as usize;
        let here = |message| Fault::at_offset(offset, message);
        match reader
            .read_event()
            .map_err(|error| with_causes(&error).placed_at(reader.error_position() as usize))?
        {
            Event::Start(_) if depth == MAX_DEPTH => return Err(here("elements are nested too deeply")),
            Event::Start(_) if depth == 0 && roots == 1 => return Err(here("an element follows `</adag>`")),
            Event::Start(tag) => {
                dax.open(&tag, depth, offset).map_err(|fault| fault.placed_at(offset))?;
                roots += usize::from(depth == 0);
                depth += 1;
            }
            Event::Text(content) => {
                dax.text(&content.xml10_content()).map_err(|fault| fault.placed_at(offset))?
            }
            Event::CData(content) => {
                dax.text(&content.xml10_content()).map_err(|fault| fault.placed_at(offset))?
            }
            Event::End(_) => {
                depth -= 1;
                dax.close(depth);
            }
            Event::DocType(doctype) if doctype.xml10_content().contains("<!ENTITY") => {
                return Err(here("entity declarations are not read; write their text out in full"));
            }
            Event::Eof if depth > 0 => return Err(here("the file ends before `</adag>`")),
            Event::Eof if roots == 0 => {
                return Err(here("there is no `<adag>` element, so this is not a DAX file"));
            }
            Event::Eof => return dax.finish(text.len()),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Dax {
    draft: Draft,
    files: Files<'static>,
    repairs: Repairs,
    inside: Inside,
    /// The figure that the text of the open `<profile>` or `<metadata>` gives.
    awaited: Option<Figure>,
    /// Each job's own runtime, if it states one.
    runtimes: Vec<Option<f64>>,
    /// The runtimes of `<executable>`s, by name, for the jobs that state none.
    executables: FxHashMap<String, f64>,
    /// The `name` of each job that states no runtime in its attributes.
    job_names: FxHashMap<TaskId, String>,
    /// The open `<uses>`, if it is an output: its file and size.
    output: Option<(String, Option<f64>)>,
    /// Parent and child.
    edges: Vec<(Reference, Reference)>,
}

/// The open child of `<adag>`.
#[derive(Default)]
enum Inside {
    #[default]
    Other,
    Job,
    Executable(String),
    Child(Reference),
}

#[derive(Clone, Copy)]
enum Figure {
    Runtime,
    Size,
}

/// A `ref` attribute.
#[derive(Clone)]
enum Reference {
    Known(TaskId),
    /// Its id and the offset of the reference, while no job has that id yet.
    Later(Box<(String, usize)>),
}

impl Dax {
    fn open(&mut self, tag: &BytesStart<'_>, depth: usize, offset: usize) -> Result<(), Fault> {
        match (depth, tag.local_name().as_ref(), &self.inside) {
            (0, "adag", _) => {}
            (0, root, _) => {
                return Err(Fault::new(format!("a DAX file starts with `<adag>`, not {}", Quoted(root))));
            }
            (1, "job" | "dag" | "dax", _) => self.job(tag)?,
            (1, "executable", _) => {
                let [name] = attributes(tag, ["name"])?;
                self.inside = Inside::Executable(name.unwrap_or_default().into_owned());
            }
            (2, "uses", Inside::Job) => self.uses(tag)?,
            (2, "profile" | "metadata", Inside::Job | Inside::Executable(_)) => {
                self.awaited = has_key(tag, "runtime")?.then_some(Figure::Runtime);
            }
            (3, "metadata", Inside::Job) => self.awaited = has_key(tag, "size")?.then_some(Figure::Size),
            (1, "child", _) => self.inside = Inside::Child(self.reference(tag, offset)?),
            (2, "parent", Inside::Child(child)) => {
                self.edges.push((self.reference(tag, offset)?, child.clone()))
            }
            _ => {}
        }
        Ok(())
    }

    fn job(&mut self, tag: &BytesStart<'_>) -> Result<(), Fault> {
        let [id, name, runtime] = attributes(tag, ["id", "name", "runtime"])?;
        let id = id.ok_or_else(|| Fault::new("this job has no `id`"))?;
        let job = Quoted(&id);
        let what = format_args!("the runtime of job {job}");
        let runtime = runtime.map(|runtime| super::number(&runtime, what)).transpose()?;
        let task = self.draft.task(&id, 0.0, name.as_deref())?;
        self.job_names.extend(name.filter(|_| runtime.is_none()).map(|name| (task, name.into_owned())));
        self.runtimes.push(runtime);
        self.inside = Inside::Job;
        Ok(())
    }

    fn uses(&mut self, tag: &BytesStart<'_>) -> Result<(), Fault> {
        let [file, name, link, size] = attributes(tag, ["file", "name", "link", "size"])?;
        let name = file.or(name).ok_or_else(|| Fault::new("this `<uses>` has no `file`"))?;
        let size = size.map(|size| super::number(&size, format_args!("the size of {}", Quoted(&name))));
        let size = size.transpose()?;
        let is = |wanted: &str| link.as_ref().is_some_and(|link| link.trim().eq_ignore_ascii_case(wanted));
        if is("input") || is("inout") {
            let file = self.files.id(name.to_string().into());
            self.files.reads(file);
        }
        if is("output") || is("inout") {
            self.output = Some((name.into_owned(), size));
        } else if !is("input") {
            self.repairs.count("files that are neither input nor output are ignored", &name);
        }
        Ok(())
    }

    /// An attribute counts before a profile or metadata.
    fn text(&mut self, text: &str) -> Result<(), Fault> {
        let Some(figure) = self.awaited.filter(|_| !text.trim().is_empty()) else { return Ok(()) };
        match (figure, &self.inside, self.runtimes.last_mut(), &mut self.output) {
            (Figure::Runtime, Inside::Executable(name), ..) => {
                self.executables.insert(name.clone(), super::number(text, "this runtime")?);
            }
            (Figure::Runtime, _, Some(runtime @ None), _) => {
                *runtime = Some(super::number(text, "this runtime")?)
            }
            (Figure::Size, .., Some((_, size @ None))) => *size = Some(super::number(text, "this size")?),
            _ => {}
        }
        Ok(())
    }

    /// Ends an element that lies at this depth.
    fn close(&mut self, depth: usize) {
        self.awaited = None;
        if let Some((name, size)) = self.output.take_if(|_| depth == 2) {
            let bytes = self.repairs.size(size, &name);
            let file = self.files.id(name.into());
            self.files.writes(file, bytes);
        }
        if depth == 1 && matches!(std::mem::take(&mut self.inside), Inside::Job) {
            self.files.end_task();
        }
    }

    fn reference(&self, tag: &BytesStart<'_>, offset: usize) -> Result<Reference, Fault> {
        let [Some(id)] = attributes(tag, ["ref"])? else {
            return Err(Fault::new("this element has no `ref`"));
        };
        let known = self.draft.known(&id).map(Reference::Known);
        Ok(known.unwrap_or_else(|| Reference::Later(Box::new((id.into_owned(), offset)))))
    }

    fn finish(mut self, bytes: usize) -> Result<Document, Fault> {
        for (task, runtime) in self.files.tasks().zip(self.runtimes) {
            let runtime = runtime.or_else(|| self.executables.get(self.job_names.get(&task)?).copied());
            let seconds = self.repairs.runtime(runtime, self.draft.graph.task_name(task));
            self.draft.graph.edit(task).cost(seconds);
        }
        self.repairs.check_for_runtimes(&mut self.draft);

        let find = |reference| match reference {
            Reference::Known(task) => Ok(task),
            Reference::Later(at) => self.draft.find(&at.0, "`ref`").map_err(|fault| fault.placed_at(at.1)),
        };
        let mut dependencies = Dependencies::new(bytes);
        for (parent, child) in self.edges {
            dependencies.list(find(parent)?, find(child)?);
        }
        dependencies.follow_writers(&self.files)?;
        dependencies.add_to(&mut self.draft, &self.files, &mut self.repairs)?;
        Ok(self.draft.finish(None, self.repairs.summary()))
    }
}

fn has_key(tag: &BytesStart<'_>, wanted: &str) -> Result<bool, Fault> {
    let [key] = attributes(tag, ["key"])?;
    Ok(key.is_some_and(|key| key.eq_ignore_ascii_case(wanted)))
}

fn attributes<'t, const N: usize>(
    tag: &'t BytesStart<'_>,
    wanted: [&str; N],
) -> Result<[Option<Cow<'t, str>>; N], Fault> {
    let mut values = [const { None }; N];
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(|error| with_causes(&error))?;
        if let Some(at) = wanted.iter().position(|&key| key == attribute.key.0) {
            let value =
                attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|error| with_causes(&error))?;
            if values[at].replace(value).is_some() {
                return Err(Fault::new(format!("the attribute `{}` is given twice", wanted[at])));
            }
        }
    }
    Ok(values)
}

/// The XML parser's own message is only a heading.
fn with_causes(error: &dyn std::error::Error) -> Fault {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Fault::new(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
