//! The calls that register a partition and add columns. Hive 2.3 to 4.0 have them all. The numbers
//! in this file are the field ids of Hive's `hive_metastore.thrift`.

use std::io::{self, BufReader, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;
use std::{error, fmt};

use anyhow::{Context, Result, anyhow};

use super::gssapi::Login;
use super::sasl::{Sasl, Socket};
use super::thrift::{self, Fields, Reply, Value};
use crate::options::from_string;
use crate::protocol::net::Address;

/// The reply's field that holds `NoSuchObjectException`, in both calls that get something.
const NO_SUCH_OBJECT: i16 = 2;

/// A table's name, written as `database.table`, or as `table` for the database `default`.
#[derive(Clone, Debug)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

/// The name and the type of a column.
pub type Column = (String, String);

pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    pub partition_keys: Vec<String>,
    pub input_format: String,
    pub is_transactional: bool,
    /// Whether Hive finds the columns of the table's Parquet files by position.
    pub is_by_position: bool,
    /// The table's storage descriptor. Each partition gets a copy, with its own location.
    storage: Fields,
    /// The table as the metastore sent it. A change must send all of it back.
    fields: Fields,
}

/// A partition as the metastore sent it.
pub struct Partition(Fields);

/// An error that the metastore itself has answered with. The connection can still be used.
#[derive(Debug)]
pub struct Refusal {
    field: i16,
    words: String,
}

pub struct Client {
    socket: Socket,
    sasl: Option<Sasl>,
}

impl Client {
    /// Connects and logs in. `timeout` applies to each step, and `None` is no limit.
    pub fn connect(
        address: &Address,
        login: Option<&Login>,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let mut socket = Err(io::Error::other("its name has no address"));
        for candidate in address.pair().to_socket_addrs()? {
            let limit = timeout.unwrap_or(Duration::MAX);
            socket = socket.or_else(|_| TcpStream::connect_timeout(&candidate, limit));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(timeout)?;
        socket.set_write_timeout(timeout)?;
        let mut socket = BufReader::new(socket);
        let sasl = login.map(|login| Sasl::log_in(&mut socket, login, &address.host)).transpose();
        let hint = "it hung up; if it has no Kerberos, leave `hive.metastore_principal` out";
        let sasl = sasl.map_err(|error| in_words(error, hint)).context(
            "the Kerberos login failed; check `hive.metastore_principal`, and \
             `hive.kerberos_keytab` or the ticket cache",
        )?;
        Ok(Self { socket, sasl })
    }

    /// Returns `None` if there is no such table.
    pub fn table(&mut self, name: &TableName) -> Result<Option<Table>> {
        let request = [(1, Value::text(&name.database)), (2, Value::text(&name.table))];
        let Some(reply) = self.get("get_table_req", [(1, request.into())].into())? else {
            return Ok(None);
        };
        let table = reply.get(1).context("its reply has no table")?;
        let storage = table.get(7).context("the table has no storage")?;
        let parameters = match table.get(9) {
            Some(Value::Map(.., parameters)) => &parameters[..],
            _ => &[],
        };
        let is_on = |key: &str| parameters.contains(&(Value::text(key), Value::text("true")));
        Ok(Some(Table {
            name: name.clone(),
            columns: columns_of(storage),
            partition_keys: table.items_at(8).iter().map(|key| key.text_at(1)).collect(),
            input_format: storage.text_at(3),
            is_transactional: is_on("transactional"),
            is_by_position: is_on("parquet.column.index.access"),
            storage: storage.fields().cloned().unwrap_or_default(),
            fields: table.fields().cloned().unwrap_or_default(),
        }))
    }

    /// Returns `None` if there is no such partition.
    pub fn partition(&mut self, of: &Table, values: &[String]) -> Result<Option<Partition>> {
        let database = Value::text(&of.name.database);
        let table = Value::text(&of.name.table);
        let found = self
            .get("get_partition", [(1, database), (2, table), (3, Value::texts(values))].into())?;
        Ok(found.map(|partition| Partition(partition.fields().cloned().unwrap_or_default())))
    }

    /// Gives a table and all its partitions these columns, which must begin with the present ones.
    pub fn set_columns(&mut self, table: &Table, columns: &[Column]) -> Result<()> {
        let changed = with_columns(&table.fields, 7, columns);
        let options = Value::text_map(&[("CASCADE", "true"), ("DO_NOT_UPDATE_STATS", "true")]);
        self.alter("alter_table_with_environment_context", table, changed, options)
    }

    /// Gives one partition these columns, which must begin with the present ones.
    pub fn set_partition_columns(
        &mut self,
        table: &Table,
        partition: &Partition,
        columns: &[Column],
    ) -> Result<()> {
        let changed = with_columns(&partition.0, 6, columns);
        let options = Value::text_map(&[("DO_NOT_UPDATE_STATS", "true")]);
        self.alter("alter_partition_with_environment_context", table, changed, options)
    }

    fn alter(&mut self, method: &str, of: &Table, changed: Value, options: Value) -> Result<()> {
        let database = Value::text(&of.name.database);
        let table = Value::text(&of.name.table);
        let context = Value::from([(1, options)]);
        self.call(method, [(1, database), (2, table), (3, changed), (4, context)].into()).map(drop)
    }

    /// Adds a partition, or does nothing if the partition exists.
    pub fn add_partition(&mut self, to: &Table, values: &[String], location: &str) -> Result<()> {
        let database = Value::text(&to.name.database);
        let table = Value::text(&to.name.table);
        let mut storage = to.storage.clone();
        storage.insert(2, Value::text(location));
        let partition = Value::from([
            (1, Value::texts(values)),
            (2, database.clone()),
            (3, table.clone()),
            (4, Value::int(0)),
            (5, Value::int(0)),
            (6, Value::Struct(storage)),
            (7, Value::text_map(&[])),
        ]);
        let if_not_exists = Value::boolean(true);
        let needs_result = Value::boolean(false);
        let partitions = Value::structs(vec![partition]);
        let request =
            [(1, database), (2, table), (3, partitions), (4, if_not_exists), (5, needs_result)];
        self.call("add_partitions_req", [(1, request.into())].into()).map(drop)
    }

    fn get(&mut self, method: &str, arguments: Value) -> Result<Option<Value>> {
        match self.call(method, arguments) {
            Err(error)
                if error.downcast_ref().is_some_and(|it: &Refusal| it.field == NO_SUCH_OBJECT) =>
            {
                Ok(None)
            }
            reply => reply.map(Some),
        }
    }

    fn call(&mut self, method: &str, arguments: Value) -> Result<Value> {
        let hint = "it hung up; if it has Kerberos, set `hive.metastore_principal`";
        let reply = self.exchange(&thrift::call(method, &arguments));
        let (field, words) = match reply.map_err(|error| in_words(error, hint))? {
            Reply::Returned(body) => match body.fields().and_then(Fields::first_key_value) {
                Some((0, result)) => return Ok(result.clone()),
                Some((field, exception)) => (*field, exception.text_at(1)),
                // A call that returns nothing has an empty reply.
                None => return Ok(body),
            },
            Reply::Failed(words) => (0, words),
        };
        Err(Refusal { field, words }.into())
    }

    fn exchange(&mut self, request: &[u8]) -> Result<Reply> {
        if let Some(sasl) = &mut self.sasl {
            return Ok(thrift::read_reply(&mut &sasl.call(&mut self.socket, request)?[..])?);
        }
        self.socket.get_mut().write_all(request)?;
        Ok(thrift::read_reply(&mut self.socket)?)
    }
}

impl Partition {
    pub fn location(&self) -> String {
        self.0.get(&6).map(|storage| storage.text_at(2)).unwrap_or_default()
    }

    pub fn columns(&self) -> Vec<Column> {
        self.0.get(&6).map(columns_of).unwrap_or_default()
    }
}

fn columns_of(storage: &Value) -> Vec<Column> {
    storage.items_at(1).iter().map(|column| (column.text_at(1), column.text_at(2))).collect()
}

/// Returns a table or a partition with other columns in the storage descriptor that is its field
/// `storage_id`. The present columns keep their comments.
fn with_columns(owner: &Fields, storage_id: i16, columns: &[Column]) -> Value {
    let fields_of = |value: Option<&Value>| value.and_then(Value::fields).cloned();
    let storage = owner.get(&storage_id);
    let present = storage.map_or(&[][..], |storage| storage.items_at(1));
    let columns = columns.iter().enumerate().map(|(index, (name, kind))| {
        let mut column = fields_of(present.get(index)).unwrap_or_default();
        column.extend([(1, Value::text(name)), (2, Value::text(kind))]);
        Value::Struct(column)
    });
    let mut storage = fields_of(storage).unwrap_or_default();
    storage.insert(1, Value::structs(columns.collect()));
    let mut owner = owner.clone();
    owner.insert(storage_id, Value::Struct(storage));
    Value::Struct(owner)
}

/// Rewords timeouts and hang-ups, for which the standard library's messages tell an operator
/// nothing.
fn in_words(error: anyhow::Error, if_hung_up: &'static str) -> anyhow::Error {
    match error.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::WouldBlock) => anyhow!("no answer within `hive.timeout`"),
        Some(io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset) => anyhow!(if_hung_up),
        _ => error,
    }
}

impl FromStr for TableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().replace('`', "").to_lowercase();
        let (database, table) = name.split_once('.').unwrap_or(("default", &name));
        if database.is_empty() || table.is_empty() || table.contains('.') {
            return Err(format!("{text:?} is not a table's name, such as \"shop.purchases\""));
        }
        Ok(Self { database: database.to_owned(), table: table.to_owned() })
    }
}
from_string!(TableName);

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it answered {:?}", self.words)
    }
}

impl error::Error for Refusal {}
