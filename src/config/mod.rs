//! Loads the config's files, and reports mistakes with their line. Each part's own keys are
//! defined beside the part's code. Start at `load`, and then `wiring`.

mod files;
mod groups;
mod headers;
mod include;
mod load;
mod loops;
mod parts;
mod report;
mod schema;
mod secrets;
mod steps;
mod substitution;
mod top;
mod typing;
mod wiring;

pub use load::Config;
pub use parts::{ChannelConfig, Identity, SinkConfig, SourceConfig};
pub use report::{Invalid, describe_error, is_mistake};
pub use schema::schema;
pub use secrets::mentions_secret;
