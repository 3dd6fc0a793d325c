//! Loads the config file. Each part's own keys are beside its code.

mod environment;
mod groups;
mod headers;
mod limits;
mod load;
mod parts;
mod report;
mod schema;
mod secrets;
mod top;
mod typing;
mod wiring;

pub use load::Config;
pub use parts::{ChannelConfig, Identity, SinkConfig, SourceConfig};
pub use report::{Invalid, describe_error, is_mistake};
pub use schema::schema;
pub use secrets::mentions_secret;
