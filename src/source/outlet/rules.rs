//! The part of an outlet that a reload can change while its source runs.

use super::routing::Routing;
use crate::interceptor::Chain;

/// One batch goes by one set of rules.
pub struct Rules {
    pub interceptors: Chain,
    pub routing: Routing,
    /// Nothing is written meanwhile. The source waits, as it does for a full channel.
    pub is_paused: bool,
}
