//! What a log's path tells about its container.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::event::HeaderBuf;

/// The kubelet's files, its links to them, and Docker's files. Each group is a header.
static PATHS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"/(?<namespace>[^_/]+)_(?<pod>[^_/]+)_[-0-9a-f]{32,36}/(?<container>[^/]+)/\d+\.log[^/]*$",
        r"/(?<pod>[^_/]+)_(?<namespace>[^_/]+)_(?<container>[^/]+)-(?<container_id>[0-9a-f]{64})\.log$",
        r"/(?<container_id>[0-9a-f]{64})-json\.log[^/]*$",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

/// Headers that are there already stay.
pub fn add_container_headers(headers: &mut HeaderBuf, path: &Path) {
    let path = path.to_string_lossy();
    if let Some((regex, found)) = PATHS.iter().find_map(|it| Some((it, it.captures(&path)?))) {
        for name in regex.capture_names().flatten() {
            headers.set_if_absent(name, found[name].as_bytes());
        }
    }
}
