//! How a sink group finds one of its members.

use serde::{Deserialize, Serialize};

/// Part of the status, so its field names are a public contract.
#[derive(Clone, Serialize, Deserialize)]
pub struct MemberStatus {
    pub name: String,
    pub state: MemberState,
    /// Why it is failing.
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemberState {
    InUse,
    /// It gets no events now, so it is not known to work.
    Standby,
    Failing,
}
