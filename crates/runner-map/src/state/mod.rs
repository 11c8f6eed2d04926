//! What is kept of each command: which items are done, and what they took.

mod files;
mod journal;
mod mark;
mod record;
mod seen;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use self::mark::Mark;
pub(crate) use self::record::{Folder, Note, Record, Ticket, Usage};
pub(crate) use self::seen::Seen;
