//! The parts of a WfFormat file that are read.

use serde::Deserialize;

use crate::values::{Number, Text};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a WfFormat object")]
pub(super) struct Instance<'a> {
    pub schema_version: Option<Text<'a>>,
    pub wms: Option<System<'a>>,
    pub workflow: Workflow<'a>,
}

/// The system that ran the workflow.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "an object with a name")]
pub(super) struct System<'a> {
    pub name: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a workflow object")]
pub(super) struct Workflow<'a> {
    #[serde(alias = "jobs")]
    pub tasks: Option<Vec<InlineTask<'a>>>,
    pub specification: Option<Specification<'a>>,
    pub execution: Option<Execution<'a>>,
}

/// A task up to version 1.4.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a task object")]
pub(super) struct InlineTask<'a> {
    pub name: Text<'a>,
    pub id: Option<Text<'a>>,
    pub category: Option<Text<'a>>,
    pub runtime: Option<Number>,
    pub runtime_in_seconds: Option<Number>,
    #[serde(default)]
    pub parents: Box<[Text<'a>]>,
    #[serde(default)]
    pub children: Box<[Text<'a>]>,
    #[serde(default)]
    pub files: Box<[InlineFile<'a>]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a file object")]
pub(super) struct InlineFile<'a> {
    pub name: Text<'a>,
    /// Its folder. Every task of a Nextflow run may write a `versions.yml` of its own.
    pub path: Option<Text<'a>>,
    pub link: Text<'a>,
    pub size: Option<Number>,
    pub size_in_bytes: Option<Number>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a specification object")]
pub(super) struct Specification<'a> {
    pub tasks: Vec<SpecifiedTask<'a>>,
    #[serde(default)]
    pub files: Vec<SpecifiedFile<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a task object")]
pub(super) struct SpecifiedTask<'a> {
    pub id: Text<'a>,
    pub name: Option<Text<'a>>,
    #[serde(default)]
    pub parents: Box<[Text<'a>]>,
    #[serde(default)]
    pub children: Box<[Text<'a>]>,
    #[serde(default)]
    pub input_files: Box<[Text<'a>]>,
    #[serde(default)]
    pub output_files: Box<[Text<'a>]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a file object")]
pub(super) struct SpecifiedFile<'a> {
    pub id: Text<'a>,
    pub size_in_bytes: Option<Number>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "an execution object")]
pub(super) struct Execution<'a> {
    #[serde(default)]
    pub tasks: Vec<ExecutedTask<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a task object")]
pub(super) struct ExecutedTask<'a> {
    pub id: Text<'a>,
    pub runtime_in_seconds: Option<Number>,
}
