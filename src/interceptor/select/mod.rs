//! Selects what a step works on: a value within each event, or some of the events.
//!
//! `subject` is the body, a header or a field, and `locator` also finds a column or a match.
//! `conditional` applies a `condition` to any interceptor, and `sample` keeps a share of the events.

pub mod condition;
pub mod conditional;
mod limit;
pub mod locator;
pub mod sample;
pub mod subject;
