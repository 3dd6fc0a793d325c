//! The functions of `json` that a script can use, and `json.null`.
//!
//! Both directions use Lua's C interface, because `mlua` guards each single step, which takes five
//! times as long as the step. Read `tables.rs` first, which has what `decode.rs` leaves for
//! `encode.rs`. `field.rs` has what `json.get` and `json.set` need besides.

mod decode;
mod encode;
mod field;
mod tables;

use std::sync::Arc;

use mlua::{Error, Lua, LuaString, Table, Value, Variadic};
use parking_lot::Mutex;

use super::meter::Meter;
use crate::fields::document::Document;
use decode::Decoder;
use field::{LastText, Paths};
use tables::Tables;

/// About what the index takes for each value. Lua does not count that memory.
const INDEX_BYTES_PER_VALUE: usize = 32;
/// The buffers are freed after a text that is longer than this.
const REUSED_BYTES_MAX: usize = 64 << 10;

/// What the functions of one script share. None of them calls the script, so none runs within another.
struct Functions {
    meter: Arc<Meter>,
    bytes_max: usize,
    tables: Tables,
    decoder: Decoder,
    paths: Paths,
    last: LastText,
    encoded: Vec<u8>,
}

/// Adds the global `json`, and returns the table that has the text of each exact number.
pub fn install(lua: &Lua, bytes_max: usize, meter: Arc<Meter>) -> mlua::Result<Table> {
    let tables = Tables::new(lua)?;
    let shared = Arc::new(Mutex::new(Functions {
        meter,
        bytes_max,
        tables: tables.clone(),
        decoder: Decoder::new(lua, &tables)?,
        paths: Paths::default(),
        last: LastText::default(),
        encoded: Vec::new(),
    }));
    let own = shared.clone();
    let decode = move |lua: &Lua, text| own.lock().call(|it| it.decode(lua, &text));
    let own = shared.clone();
    let encode = move |lua: &Lua, value| own.lock().call(|it| it.encode(lua, value));
    let own = shared.clone();
    let get = move |lua: &Lua, (text, path)| own.lock().call(|it| it.get(lua, &text, &path));
    let set = move |lua: &Lua, (text, path, mut values): (_, _, Variadic<Value>)| {
        // A forgotten value must not count as nil, which would remove the field.
        let (Some(value), None) = (values.pop(), values.pop()) else {
            return Err(Error::runtime("json.set takes a text, a path and one value"));
        };
        shared.lock().call(|it| it.set(lua, &text, &path, value))
    };
    let array = tables.array;
    let new_array = move |lua: &Lua, ()| {
        let table = lua.create_table()?;
        table.set_metatable(Some(array.clone())).map(|()| table)
    };
    let table = lua.create_table()?;
    table.raw_set("decode", lua.create_function(decode)?)?;
    table.raw_set("encode", lua.create_function(encode)?)?;
    table.raw_set("get", lua.create_function(get)?)?;
    table.raw_set("set", lua.create_function(set)?)?;
    table.raw_set("array", lua.create_function(new_array)?)?;
    table.raw_set("null", Value::NULL)?;
    lua.globals().raw_set("json", table)?;
    Ok(tables.exact_numbers)
}

impl Functions {
    /// Runs one of the functions if the script has time left, and then frees buffers that are large.
    fn call<T>(&mut self, function: impl FnOnce(&mut Self) -> mlua::Result<T>) -> mlua::Result<T> {
        self.meter.check()?;
        let outcome = function(self);
        if self.last.text.len().max(self.encoded.len()) > REUSED_BYTES_MAX {
            self.decoder.free_buffers();
            self.last = LastText::default();
            self.encoded = Vec::new();
        }
        outcome
    }

    /// Makes `text` the last text, unless its index would not fit in the script's memory.
    fn read(&mut self, text: &LuaString) -> mlua::Result<()> {
        let text = &*text.as_bytes();
        self.check_index_fits(text)?;
        self.last.read(text)
    }

    fn check_index_fits(&self, text: &[u8]) -> mlua::Result<()> {
        let values_max = self.bytes_max / INDEX_BYTES_PER_VALUE;
        let has_too_many = text.len() > values_max
            && memchr::memchr3_iter(b',', b'[', b'{', text).count() > values_max;
        if has_too_many { Err(Error::MemoryError(String::new())) } else { Ok(()) }
    }

    fn decode(&mut self, lua: &Lua, text: &LuaString) -> mlua::Result<Value> {
        self.read(text)?;
        self.decoder.decode(lua, Document::new(&self.last.text, &self.last.index), 0)
    }

    fn encode(&mut self, lua: &Lua, value: Value) -> mlua::Result<LuaString> {
        self.encoded.clear();
        encode::encode(lua, &self.tables, value, self.bytes_max, &mut self.encoded)?;
        lua.create_string(&self.encoded)
    }

    fn get(&mut self, lua: &Lua, text: &LuaString, path: &LuaString) -> mlua::Result<Value> {
        self.read(text)?;
        let json = Document::new(&self.last.text, &self.last.index);
        let node = json.find(self.paths.compile(&path.as_bytes())?);
        // As for every other step that follows a path, a null counts as absent.
        let node = node.filter(|node| !json.is_null(*node));
        node.map_or(Ok(Value::Nil), |node| self.decoder.decode(lua, json, node))
    }

    fn set(
        &mut self,
        lua: &Lua,
        text: &LuaString,
        path: &LuaString,
        value: Value,
    ) -> mlua::Result<LuaString> {
        self.read(text)?;
        self.encoded.clear();
        let is_removal = value.is_nil();
        encode::encode(lua, &self.tables, value, self.bytes_max, &mut self.encoded)?;
        self.check_index_fits(&self.encoded)?;
        let json = if is_removal { None } else { Some(&self.encoded[..]) };
        self.last.set(self.paths.compile(&path.as_bytes())?, json)?;
        lua.create_string(&self.last.text)
    }
}
