//! A spool file's cursor as format 1 stored it, in postcard's encoding. Field order and types count.

use serde::Deserialize;

use crate::source::text::{Compression, Encoding, Refusal};

#[derive(Deserialize)]
pub struct Record {
    pub path: Vec<u8>,
    pub born_ns: Option<i64>,
    pub modified_ns: i64,
    pub size: u64,
    pub head_crc: u32,
    pub compression: Option<Compression>,
    pub encoding: Encoding,
    pub lines: u64,
    pub crc: u32,
    pub is_finished: bool,
    pub refused: Vec<(u64, u64, Refusal)>,
    pub unlisted: u64,
    pub broken: Option<String>,
}
