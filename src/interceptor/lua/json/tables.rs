//! What decoding notes so that encoding can write a value as it was written.
//!
//! A Lua table has no order, and a float does not know whether it was written `1.10` or `11e-1`. So
//! decoding keeps a *memo* for each table that needs one, and encoding follows the memo. A memo has,
//! for each member or item in turn, its key and its text if it is a float, each after its length.

use std::ffi::c_int;

use mlua::{Error, Lua, Table};

/// The deepest nesting of JSON. It is more than any log has, and well within a thread's stack.
pub const DEPTH_MAX: usize = 100;
/// The position of `Tables::array` on Lua's stack, while a value is decoded or encoded.
pub const ARRAY: c_int = 1;
/// The position of `Tables::memos` on that stack.
pub const MEMOS: c_int = 2;

#[derive(Clone)]
pub struct Tables {
    /// The metatable that tells an empty array from an empty object.
    pub array: Table,
    /// The memos, in a table whose weak keys are the decoded tables.
    pub memos: Table,
    /// A weak table from each exact number to its text, and from that text to the number.
    pub exact_numbers: Table,
}

impl Tables {
    pub fn new(lua: &Lua) -> mlua::Result<Self> {
        let weak_table = |mode: &str| {
            let table = lua.create_table()?;
            table.set_metatable(Some(lua.create_table_from([("__mode", mode)])?)).map(|()| table)
        };
        // This hides the metatable from scripts. One could give it a `__gc`, which no limit stops.
        let array = lua.create_table_from([("__metatable", false)])?;
        Ok(Self { array, memos: weak_table("k")?, exact_numbers: weak_table("kv")? })
    }
}

pub fn too_deep() -> Error {
    Error::runtime(format!("JSON may be {DEPTH_MAX} levels deep"))
}
