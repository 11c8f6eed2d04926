#![doc = include_str!("../README.md")]

mod algorithms;
mod background;
mod element;
mod error;
mod group;
mod join;
mod op;
mod parts;
mod protocol;
mod redistribution;
mod routes;
mod segment;
mod shared;
mod sys;
mod tree;

pub use background::Pending;
pub use element::Element;
pub use error::Error;
pub use group::Group;
pub use join::Builder;
pub use op::{Max, Min, Op, Product, Sum};
pub use shared::SharedBuffer;
pub use tree::{Level, Location, Shape, Tree};
