//! ClickHouse's HTTP interface.

use std::fmt;

use anyhow::{Context as _, Result, anyhow, ensure};
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::options::ClickHouseSink;
use crate::options::Interval;
use crate::part::Context;
use crate::protocol::http::{self, Compression, Endpoint};
use crate::sink::transport::within;

pub const UNKNOWN_TABLE: u32 = 60;
pub const UNKNOWN_DATABASE: u32 = 81;
const REQUIRED_PASSWORD: u32 = 194;
const ACCESS_DENIED: u32 = 497;
const AUTHENTICATION_FAILED: u32 = 516;

/// An audit of all time reads about 100 bytes for each batch, and each record.
const REPLY_BYTES_MAX: usize = 1 << 30;
/// A longer statement goes in front of its data, since proxies limit the length of a URL.
const IN_URL_BYTES_MAX: usize = 2000;

pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// The settings of every request.
const SETTINGS: Settings<'_> = &[
    // Without this, an error can follow a status of 200.
    ("wait_end_of_query", "1"),
    // A statement may name 10,000 columns.
    ("max_query_size", "33554432"),
    // A user's profile may turn the cache on, and an old answer would make a retry repeat rows.
    ("use_query_cache", "0"),
];

#[derive(Clone)]
pub struct Server {
    endpoint: Endpoint,
    client: reqwest::Client,
    timeout: Interval,
    compression: Compression,
    context: Context,
}

/// An answer that is not a success.
#[derive(Debug)]
struct Refusal {
    code: Option<u32>,
    answer: String,
}

#[derive(Deserialize)]
struct Rows<T> {
    data: Vec<T>,
}

impl Server {
    /// Opens no socket.
    pub fn new(sink: &ClickHouseSink, context: &Context) -> Result<Self> {
        Ok(Self {
            client: sink.endpoint.client(HeaderMap::new())?,
            endpoint: sink.endpoint.clone(),
            timeout: sink.timeout,
            compression: sink.compression,
            context: context.clone(),
        })
    }

    pub fn select<T: DeserializeOwned>(
        &self,
        query: &str,
        settings: Settings<'_>,
    ) -> Result<Vec<T>> {
        let reply =
            self.post(format!("{query} FORMAT JSON").into(), settings, Compression::None)?;
        let rows: Rows<T> = serde_json::from_slice(&reply).map_err(|_| self.nonsense(&reply))?;
        Ok(rows.data)
    }

    pub fn execute(&self, statement: &str) -> Result<()> {
        self.expect_nothing(&self.post(statement.into(), &[], Compression::None)?)
    }

    /// Runs a statement that ends in `FORMAT …`, with its data.
    pub fn insert(&self, statement: &str, mut data: Vec<u8>, settings: Settings<'_>) -> Result<()> {
        let mut settings = [settings, &[("async_insert", "0")]].concat();
        if statement.len() <= IN_URL_BYTES_MAX {
            settings.push(("query", statement));
        } else {
            data = [statement.as_bytes(), b"\n", &data].concat();
        }
        self.expect_nothing(&self.post(data, &settings, self.compression)?)
    }

    fn post(&self, body: Vec<u8>, settings: Settings<'_>, codec: Compression) -> Result<Vec<u8>> {
        let mut url = self.endpoint.url.clone();
        url.query_pairs_mut().extend_pairs(SETTINGS).extend_pairs(settings);
        let request = codec.attach(self.client.post(url), body)?;
        within(&self.context, self.timeout, async {
            let response = http::send(request).await?;
            let code = response.headers().get("x-clickhouse-exception-code");
            let code = code.and_then(|code| code.to_str().ok()?.parse().ok());
            if code.is_some() || response.status() != reqwest::StatusCode::OK {
                let answer = self.endpoint.read_refusal(response).await;
                return Err(Refusal { code, answer }.into());
            }
            http::read_body(response, REPLY_BYTES_MAX).await?.context("its answer is too long")
        })
    }

    /// ClickHouse answers a change with an empty body, so any text is an error or another program's.
    fn expect_nothing(&self, reply: &[u8]) -> Result<()> {
        ensure!(reply.trim_ascii().is_empty(), self.nonsense(reply));
        Ok(())
    }

    fn nonsense(&self, reply: &[u8]) -> anyhow::Error {
        anyhow!("its answer is not ClickHouse's ({}); check `url`", self.endpoint.quote(reply))
    }
}

/// Returns the code of the exception with which the server has refused a request.
pub fn code_of(error: &anyhow::Error) -> Option<u32> {
    error.downcast_ref::<Refusal>()?.code
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hint = match self.code {
            Some(AUTHENTICATION_FAILED | REQUIRED_PASSWORD) => "; check `username` and `password`",
            Some(ACCESS_DENIED) => "; grant the user that right",
            _ => "",
        };
        write!(f, "it answered {}{hint}", self.answer)
    }
}

impl std::error::Error for Refusal {}
