//! The `json.decode`, `json.encode`, `json.array` and `json.null` that a script can use.
//!
//! Both directions use Lua's C interface, because `mlua` guards each single step, which takes five
//! times as long as the step. Read `tables.rs` first, which has what `decode.rs` leaves for
//! `encode.rs`.

mod decode;
mod encode;
mod tables;

use std::sync::Arc;

use mlua::{Error, Lua, LuaString, Value};

use super::meter::Meter;
use decode::Decoder;
use tables::Tables;

/// About what the index takes for each value. Lua does not count that memory.
const INDEX_BYTES_PER_VALUE: usize = 32;
/// The decoder's buffers are freed after a text that is longer than this.
const REUSED_BYTES_MAX: usize = 64 << 10;
/// The buffer for an encoded text starts with room for a usual line.
const USUAL_LINE_BYTES: usize = 1000;

pub fn install(lua: &Lua, bytes_max: usize, meter: Arc<Meter>) -> mlua::Result<()> {
    let tables = Tables::new(lua)?;
    let mut decoder = Decoder::new(lua, &tables)?;
    let own_meter = meter.clone();
    let decode = move |lua: &Lua, text: LuaString| {
        own_meter.check()?;
        let text = &*text.as_bytes();
        let values_max = bytes_max / INDEX_BYTES_PER_VALUE;
        if text.len() > values_max
            && memchr::memchr3_iter(b',', b'[', b'{', text).count() > values_max
        {
            return Err(Error::MemoryError(String::new()));
        }
        let value = decoder.decode(lua, text);
        if text.len() > REUSED_BYTES_MAX {
            decoder.free_buffers();
        }
        value
    };
    let array = tables.array.clone();
    let new_array = move |lua: &Lua, ()| {
        let table = lua.create_table()?;
        table.set_metatable(Some(array.clone())).map(|()| table)
    };
    let encode = move |lua: &Lua, value: Value| {
        meter.check()?;
        let mut text = Vec::with_capacity(USUAL_LINE_BYTES);
        encode::encode(lua, &tables, value, bytes_max, &mut text)?;
        lua.create_string(text)
    };
    let table = lua.create_table()?;
    table.raw_set("decode", lua.create_function_mut(decode)?)?;
    table.raw_set("encode", lua.create_function(encode)?)?;
    table.raw_set("array", lua.create_function(new_array)?)?;
    table.raw_set("null", Value::NULL)?;
    lua.globals().raw_set("json", table)
}
