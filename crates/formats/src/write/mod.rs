//! Writing problems, plans and traces. Each function buffers and flushes its output itself.

#[doc(hidden)]
pub mod chart;
mod chrome;
mod csv;
mod dot;
mod problem;
mod svg;

pub use self::chrome::{plan_trace, run_trace};
pub use self::csv::plan_csv;
pub use self::dot::dot;
pub use self::problem::{Additions, json, toml, with_additions};
pub use self::svg::{plan_svg, run_svg};
