//! The parts of the JSON and TOML reader on which the pipeline's schema is built. They are no stable API.

pub use crate::error::{Fault, Quoted, suggestion};
pub use crate::native::shapes::{Checked, Strings, Varied, owned};
pub use crate::native::sink::{PipelineSchema, Sink};
pub use crate::native::table::{Fields, Table};
pub use crate::native::task::{EdgeRow, NESTED_RANGE};
pub use crate::native::{Input, toml_fault};
pub use crate::read::{parse_with as parse, read_with as read};
pub use crate::text::with_file;
pub use crate::values::{Bytes, Cores, Count, Seconds, Share, Text, Timeout};
