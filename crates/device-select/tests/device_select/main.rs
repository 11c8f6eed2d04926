//! Selection among described devices, and listing through a stand-in driver.

mod backends;
mod cards;
mod cuda;
mod selection;
