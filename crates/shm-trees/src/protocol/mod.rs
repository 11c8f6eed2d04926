#![doc = include_str!("README.md")]

mod backoff;
mod cache_share;
mod copier;
mod cpu;
mod cursor;
mod endpoint;
mod event_count;
mod fault;
pub(crate) mod layout;
mod mail;
#[cfg(all(test, loom))]
mod models;
mod offer;
mod signature;
mod sleepers;
mod step;
mod sync;
mod wait;

pub(crate) use cache_share::CacheShare;
pub(crate) use copier::copy;
pub(crate) use endpoint::Endpoint;
pub(crate) use fault::{Broken, Fault};
pub(crate) use mail::{Incoming, Mailbox, Outgoing};
pub(crate) use offer::Offer;
pub(crate) use signature::{Kind, Signature};
pub(crate) use step::Step;
