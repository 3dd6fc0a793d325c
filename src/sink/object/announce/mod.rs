//! Tells a metastore or a webhook of folders, at least once.
//!
//! What is to be told enters the ledger with the object that calls for it, and leaves it once the
//! listener has taken it.

mod delivery;
mod hive;
mod hive_growth;
mod rules;

mod webhook;

pub use hive::{Hive, HiveOptions};
pub use hive_growth::ReadFormat;
pub use rules::Rules;
pub use webhook::{Webhook, WebhookOptions};
