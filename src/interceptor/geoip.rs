//! `geoip`: looks an address up in an MMDB file, and adds its country, province and city.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use maxminddb::PathElement::{Index, Key};
use maxminddb::{MaxMindDbError, Reader};
use schemars::JsonSchema;
use serde::Deserialize;

use super::locator::Locator;
use super::rewrite::rewrite;
use super::{Interceptor, Pass, TryAgain};
use crate::event::Batch;
use crate::fields::pattern::Pattern;
use crate::fields::{Column, Delimiter, Dialect};
use crate::options::{Options, Problem, Section};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GeoIpOptions {
    /// An MMDB file laid out as MaxMind's City or Country databases are.
    database: PathBuf,
    /// The column that holds the address.
    column: Option<Column>,
    /// What stands between columns.
    #[serde(default)]
    delimiter: Delimiter,
    /// Read and write CSV's quotes. Unless set, true for a delimiter of one character.
    quoting: Option<bool>,
    /// The JSON field that holds the address. A dot goes into an object.
    field: Option<String>,
    /// The address is this pattern's first group, or else its whole match.
    regex: Option<Pattern>,
    /// The header that holds the address.
    header: Option<String>,
    /// The language of the names, such as "zh-CN". English where a place has no name in it.
    language: Option<String>,
    /// Goes before the names of the headers `country`, `province` and `city`.
    #[serde(default)]
    header_prefix: String,
    /// Also add the three to the end of the line, as columns.
    #[serde(default)]
    append: bool,
}

#[derive(Clone)]
pub struct GeoIp {
    /// Read whole, since a mapped file that is updated in place would crash the process.
    database: Arc<Reader<Vec<u8>>>,
    locator: Locator,
    language: String,
    headers: [String; 3],
    append: Option<Dialect>,
}

impl Options for GeoIpOptions {
    type Resolved = GeoIp;

    fn resolve(self, section: &Section<'_>) -> Result<GeoIp, Problem> {
        let dialect = Dialect::new(&self.delimiter, self.quoting, true);
        let column = (dialect.clone(), self.column);
        let locator = Locator::choose(section, column, &self.field, &self.regex, &self.header)?;
        if self.append && self.field.is_some() {
            return Err(section.problem("append", "columns cannot be added to a line of JSON"));
        }
        let path = section.absolute_path(&self.database);
        let database = Reader::open_readfile(&path).map_err(|error| {
            section.problem("database", format!("cannot read {path:?} as an MMDB file: {error}"))
        })?;
        let known: Vec<_> = database.metadata().languages.iter().map(String::as_str).collect();
        let language = match &self.language {
            None => "en",
            Some(wanted) => (known.iter().find(|known| known.eq_ignore_ascii_case(wanted)))
                .ok_or_else(|| section.unknown("language", "language", wanted, &known))?,
        };
        Ok(GeoIp {
            language: language.into(),
            database: database.into(),
            locator,
            headers: ["country", "province", "city"].map(|name| self.header_prefix.clone() + name),
            append: self.append.then_some(dialect),
        })
    }
}

impl GeoIp {
    fn names(&self, address: IpAddr) -> Result<[Option<&str>; 3], MaxMindDbError> {
        let mut names = [None; 3];
        if address.is_ipv6() && self.database.metadata().ip_version == 4 {
            return Ok(names);
        }
        let record = self.database.lookup(address)?;
        for language in [&*self.language, "en"] {
            let paths = [
                &[Key("country"), Key("names"), Key(language)][..],
                &[Key("subdivisions"), Index(0), Key("names"), Key(language)],
                &[Key("city"), Key("names"), Key(language)],
            ];
            for (name, path) in names.iter_mut().zip(paths).filter(|(name, _)| name.is_none()) {
                *name = record.decode_path(path)?;
            }
        }
        Ok(names)
    }
}

/// With a port or without.
fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    let address = text.parse().or_else(|_| text.parse().map(|both: SocketAddr| both.ip()));
    address.ok().map(|address| address.to_canonical())
}

impl Interceptor for GeoIp {
    fn apply(&mut self, batch: Batch, _: &mut Pass) -> Result<Batch, TryAgain> {
        let mut find = self.locator.finder();
        Ok(rewrite(&batch, |event, edit| {
            let names = match &*find(event)? {
                b"" | b"-" => [None; 3],
                text => {
                    self.names(parse_address(text).ok_or("bad_ip")?).or(Err("bad_geoip_record"))?
                }
            };
            for (header, name) in self.headers.iter().zip(names) {
                if let Some(name) = name {
                    edit.set(header, name.as_bytes());
                }
            }
            if let Some(dialect) = &self.append {
                let body = edit.body();
                body.extend_from_slice(event.body);
                for name in names {
                    body.extend_from_slice(dialect.delimiter());
                    dialect.write(body, name.unwrap_or_default().as_bytes())?;
                }
            }
            Ok(())
        }))
    }
}
