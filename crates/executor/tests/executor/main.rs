//! The executor, through its public interface.

mod caller;
mod data;
mod devices;
mod failure;
mod fork;
mod handles;
mod learning;
mod order;
#[cfg(target_os = "linux")]
mod pinning;
mod sharing;
mod streams;
mod submit;
mod support;
