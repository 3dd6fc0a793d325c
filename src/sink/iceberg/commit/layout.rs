//! The Avro schemas of manifests and manifest lists in format version 2, as far as they are written.

use serde_json::{Value as Json, json};

/// The field ids of an entry in a manifest, and the values of its status.
pub mod entry {
    pub const STATUS: i64 = 0;
    pub const SNAPSHOT_ID: i64 = 1;
    pub const FILE: i64 = 2;
    pub const SEQUENCE: i64 = 3;
    pub const FILE_SEQUENCE: i64 = 4;

    pub const EXISTING: i64 = 0;
    pub const ADDED: i64 = 1;
}

/// The field ids of an entry's data file. A map has three: its own, its key's and its value's.
pub mod file {
    pub const CONTENT: i64 = 134;
    pub const PATH: i64 = 100;
    pub const FORMAT: i64 = 101;
    pub const PARTITION: i64 = 102;
    pub const ROWS: i64 = 103;
    pub const BYTES: i64 = 104;
    /// The only data file that a file of position deletes applies to.
    pub const REFERENCED_FILE: i64 = 143;
    pub const VALUE_COUNTS: [i64; 3] = [109, 119, 120];
    pub const NULL_COUNTS: [i64; 3] = [110, 121, 122];
    pub const LOWER_BOUNDS: [i64; 3] = [125, 126, 127];
    pub const UPPER_BOUNDS: [i64; 3] = [128, 129, 130];
}

/// The field ids of a manifest's record in a manifest list.
pub mod listed {
    pub const PATH: i64 = 500;
    pub const BYTES: i64 = 501;
    pub const SPEC_ID: i64 = 502;
    pub const SNAPSHOT_ID: i64 = 503;
    pub const ADDED_FILES: i64 = 504;
    pub const EXISTING_FILES: i64 = 505;
    pub const DELETED_FILES: i64 = 506;
    pub const PARTITIONS: i64 = 507;
    pub const HAS_NULL: i64 = 509;
    pub const LOWER_BOUND: i64 = 510;
    pub const UPPER_BOUND: i64 = 511;
    pub const ADDED_ROWS: i64 = 512;
    pub const EXISTING_ROWS: i64 = 513;
    pub const DELETED_ROWS: i64 = 514;
    pub const SEQUENCE: i64 = 515;
    pub const MIN_SEQUENCE: i64 = 516;
    pub const CONTENT: i64 = 517;
    pub const HAS_NAN: i64 = 518;
    pub const KEY: i64 = 519;
}

fn required(id: i64, name: &str, kind: impl Into<Json>) -> Json {
    json!({ "name": name, "type": kind.into(), "field-id": id })
}

pub fn optional(id: i64, name: &str, kind: impl Into<Json>) -> Json {
    json!({ "name": name, "type": ["null", kind.into()], "default": null, "field-id": id })
}

fn record(name: &str, fields: impl Into<Vec<Json>>) -> Json {
    json!({ "type": "record", "name": name, "fields": fields.into() })
}

fn map([id, key, value]: [i64; 3], name: &str, kind: &str) -> Json {
    let pair = [required(key, "key", "int"), required(value, "value", kind)];
    let pair = record(&format!("k{key}_v{value}"), pair);
    optional(id, name, json!({ "type": "array", "logicalType": "map", "items": pair }))
}

pub fn manifest(partition: Vec<Json>) -> Json {
    let file = [
        required(file::CONTENT, "content", "int"),
        required(file::PATH, "file_path", "string"),
        required(file::FORMAT, "file_format", "string"),
        required(file::PARTITION, "partition", record("r102", partition)),
        required(file::ROWS, "record_count", "long"),
        required(file::BYTES, "file_size_in_bytes", "long"),
        map(file::VALUE_COUNTS, "value_counts", "long"),
        map(file::NULL_COUNTS, "null_value_counts", "long"),
        map(file::LOWER_BOUNDS, "lower_bounds", "bytes"),
        map(file::UPPER_BOUNDS, "upper_bounds", "bytes"),
    ];
    let entry = [
        required(entry::STATUS, "status", "int"),
        optional(entry::SNAPSHOT_ID, "snapshot_id", "long"),
        optional(entry::SEQUENCE, "sequence_number", "long"),
        optional(entry::FILE_SEQUENCE, "file_sequence_number", "long"),
        required(entry::FILE, "data_file", record("r2", file)),
    ];
    record("manifest_entry", entry)
}

pub fn manifest_list() -> Json {
    let range = [
        required(listed::HAS_NULL, "contains_null", "boolean"),
        optional(listed::HAS_NAN, "contains_nan", "boolean"),
        optional(listed::LOWER_BOUND, "lower_bound", "bytes"),
        optional(listed::UPPER_BOUND, "upper_bound", "bytes"),
    ];
    let ranges = json!({ "type": "array", "items": record("r508", range), "element-id": 508 });
    let fields = [
        required(listed::PATH, "manifest_path", "string"),
        required(listed::BYTES, "manifest_length", "long"),
        required(listed::SPEC_ID, "partition_spec_id", "int"),
        required(listed::CONTENT, "content", "int"),
        required(listed::SEQUENCE, "sequence_number", "long"),
        required(listed::MIN_SEQUENCE, "min_sequence_number", "long"),
        required(listed::SNAPSHOT_ID, "added_snapshot_id", "long"),
        required(listed::ADDED_FILES, "added_files_count", "int"),
        required(listed::EXISTING_FILES, "existing_files_count", "int"),
        required(listed::DELETED_FILES, "deleted_files_count", "int"),
        required(listed::ADDED_ROWS, "added_rows_count", "long"),
        required(listed::EXISTING_ROWS, "existing_rows_count", "long"),
        required(listed::DELETED_ROWS, "deleted_rows_count", "long"),
        optional(listed::PARTITIONS, "partitions", ranges),
        optional(listed::KEY, "key_metadata", "bytes"),
    ];
    record("manifest_file", fields)
}
