//! `plan`'s options, and whether any was given.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, Error};

use crate::planning;

#[derive(Debug)]
pub struct Args {
    pub options: planning::Args,
    /// Whether an algorithm or a budget was given.
    pub chosen: bool,
}

impl clap::FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let given = |id| matches.value_source(id) == Some(ValueSource::CommandLine);
        Ok(Self {
            options: planning::Args::from_arg_matches(matches)?,
            chosen: given("algorithm") || given("budget"),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|args| *self = args)
    }
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        planning::Args::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        planning::Args::augment_args_for_update(command)
    }
}
