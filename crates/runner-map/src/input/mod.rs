//! Reading the sources, no further than the next command needs.

mod blocks;
mod groups;
mod lines;
mod rows;

use std::sync::Arc;

pub(crate) use self::blocks::Block;
use self::blocks::Blocks;
use self::groups::Groups;
use self::lines::Stream;
use self::rows::Rows;
use crate::command::Template;
use crate::error::{Error, Result};
use crate::sources::Source;
use crate::{CommandLine, Reading, Share};

/// What one command is given.
#[derive(Debug)]
pub(crate) struct Portion {
    pub values: Vec<Vec<u8>>,
    pub block: Option<Arc<Block>>,
}

pub(crate) struct Input(Reader);

enum Reader {
    Items(Box<Groups>),
    Blocks(Box<Blocks>),
}

impl Input {
    /// Opens the sources and reads their headers, which the command may take names from.
    /// `slots` is how many commands run at a time.
    pub fn open(line: CommandLine, reading: &Reading, slots: usize) -> Result<(Self, Template)> {
        let share = reading.share;
        // Ahead of any wait for input, so that a wrong command is refused at once.
        let template = Template::command(&line.command, &[], share)?;
        template.check_numbers(width(&line, reading))?;
        if share.is_piped() {
            let sources = Vec::from_iter(line.sources());
            let [source @ (Source::File(_) | Source::StandardInput)] = sources[..] else {
                return Err(Error::Usage("--pipe takes standard input or one file, and no items".into()));
            };
            let end = if reading.null { 0 } else { b'\n' };
            let blocks = Blocks::open(Stream::open(source)?, end, share, reading.has_header)?;
            return Ok((Self(Reader::Blocks(blocks.into())), template));
        }
        let rows = Rows::open(line.axes, reading)?;
        let template = Template::command(&line.command, &rows.columns, share)?;
        let growth = Box::new(template.growth());
        let groups = Groups { rows, share, growth, slots, unused: Default::default(), last_count: None };
        Ok((Self(Reader::Items(groups.into())), template))
    }

    /// The names from the headers.
    pub fn columns(&self) -> &[String] {
        match &self.0 {
            Reader::Items(groups) => &groups.rows.columns,
            Reader::Blocks(_) => &[],
        }
    }

    pub fn next_portion(&mut self) -> Result<Option<Portion>> {
        Ok(match &mut self.0 {
            Reader::Items(groups) => groups.next_group()?.map(|values| Portion { values, block: None }),
            Reader::Blocks(blocks) => {
                blocks.next_block()?.map(|block| Portion { values: Vec::new(), block: Some(block.into()) })
            }
        })
    }
}

/// The most values that a command gets, unless that depends on the input.
fn width(line: &CommandLine, reading: &Reading) -> Option<usize> {
    if reading.column_separator.is_some() || reading.has_header {
        return None;
    }
    match reading.share {
        Share::One => Some(line.sources().count()),
        Share::Items { count, .. } => Some(count.saturating_mul(line.sources().count())),
        Share::Fitting | Share::Block(_) | Share::Lines(_) => None,
    }
}
