//! What the benchmark suites share: their output, side-by-side timing, and finding peers.
//!
//! A suite is a binary package `benches/NAME`, called `bench-NAME`. It prints one [`Line`] of
//! JSON at a time, which `cargo xtask bench` collects. `benches/NAME/summary.md` has its conclusion,
//! and picks the rows that the benchmarks page shows. `benches/NAME/README.md` says how it measures.

mod output;
pub mod peers;
mod timing;
pub mod workspace;

pub use output::{Line, Row, missing, setup};
pub use timing::{Contender, Sample, Variation, interleave, seconds};
