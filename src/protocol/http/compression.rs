//! Compresses the body of a request that a sink sends.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use reqwest::RequestBuilder;
use reqwest::header::CONTENT_ENCODING;
use schemars::JsonSchema;
use serde::Deserialize;

/// The request is compressed on the sink's own thread, so a fast level is used.
const LEVEL: u8 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RequestCompression")]
pub enum Compression {
    #[default]
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// Gives the request its body, compressed, and the `Content-Encoding` that says so.
    pub fn attach(self, request: RequestBuilder, body: Vec<u8>) -> io::Result<RequestBuilder> {
        let (encoding, compressed) = match self {
            Self::None => return Ok(request.body(body)),
            Self::Gzip => {
                let level = flate2::Compression::new(LEVEL.into());
                let mut encoder = GzEncoder::new(Vec::new(), level);
                encoder.write_all(&body)?;
                ("gzip", encoder.finish()?)
            }
            Self::Zstd => ("zstd", zstd::bulk::compress(&body, LEVEL.into())?),
        };
        Ok(request.header(CONTENT_ENCODING, encoding).body(compressed))
    }
}
