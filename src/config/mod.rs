//! Loads the config file, and reports its mistakes with their line. Each part's own keys are
//! defined beside the part's code. Start at `load`, and then `wiring`.

mod environment;
mod groups;
mod headers;

mod load;
mod loops;
mod parts;
mod report;
mod schema;
mod secrets;
mod steps;
mod top;

mod typing;
mod wiring;

pub use load::Config;
pub use parts::{ChannelConfig, Identity, SinkConfig, SourceConfig};
pub use report::{Invalid, describe_error, is_mistake};
pub use schema::schema;
pub use secrets::mentions_secret;
