//! Pipeline files and their settings, through the public API.

mod keys;
mod settings;

use formats::{Format, Work};

fn pipeline(text: &str, format: Format) -> pipeline::Pipeline {
    match pipeline::parse(text, format).unwrap().work {
        Work::Pipeline(pipeline) => pipeline,
        Work::Graph(_) => panic!("not a pipeline"),
    }
}
