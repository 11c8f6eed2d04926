//! The stand-in for `libcuda.so`, and for parts of cuBLAS, cuSOLVER and NVRTC. It uses only `std`.
//!
//! Every entry point takes one lock. Streams queue their work, and run it only when the host
//! waits or polls.

mod api;
mod control;
mod graphs;
mod memory;
mod ptx;
mod queues;
mod state;
mod status;
