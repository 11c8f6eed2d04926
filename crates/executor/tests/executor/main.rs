//! The executor, through its public interface.

mod caller;
mod data;
mod devices;
mod failure;
mod fork;
mod handles;
mod learning;
mod nesting;
mod order;
mod parts;
#[cfg(target_os = "linux")]
mod pinning;
mod requests;
mod sharing;
mod streams;
mod submit;
mod support;
#[path = "../../../pool/tests/pool/waiting.rs"]
mod waiting;
