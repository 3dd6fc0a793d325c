//! Builds a Lua value from JSON.
//!
//! When Lua runs out of memory it jumps out of these functions, and runs no destructor. So
//! `Builder`'s methods own nothing while they call Lua, and borrow their buffers from the `Decoder`.

use std::ffi::c_int;

use mlua::{Function, Lua, LuaString, Value, ffi};

use super::tables::{ARRAY, DEPTH_MAX, MEMOS, Tables, too_deep};
use crate::base::varint;
use crate::fields::document::{Document, NodeId};
use crate::interceptor::lua::number::{self, Number};
use crate::interceptor::lua::stack::push_text;

/// The position on Lua's stack of the function that makes an exact number.
const MAKE_EXACT: c_int = 3;
/// One level of nesting needs room for its table, a key, and a function with its argument.
const SLOTS_PER_LEVEL: c_int = 4;
/// Garbage is collected after this many exact numbers. Each has a finalizer and so outlives one
/// collection, which makes Lua wait longer and longer for the next, until its memory is full.
const COLLECT_EVERY: u64 = 10_000;

pub struct Decoder {
    tables: Tables,
    make_exact: Function,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    /// The last text that had escapes, without them.
    unescaped: Vec<u8>,
    /// The memos so far of the tables that are being filled, from the outermost inwards.
    memos: Vec<u8>,
}

struct Builder<'a> {
    state: *mut ffi::lua_State,
    json: Document<'a, 'a>,
    buffers: &'a mut Buffers,
}

impl Decoder {
    pub fn new(lua: &Lua, tables: &Tables) -> mlua::Result<Self> {
        let known = tables.exact_numbers.clone();
        let mut made = 0u64;
        let make_exact = lua.create_function_mut(move |lua, text: LuaString| {
            made += 1;
            if made.is_multiple_of(COLLECT_EVERY) {
                lua.gc_collect()?;
            }
            number::exact(lua, &text, &known)
        })?;
        let tables = tables.clone();
        Ok(Self { tables, make_exact, buffers: Buffers::default() })
    }

    pub fn free_buffers(&mut self) {
        self.buffers = Buffers::default();
    }

    pub fn decode(
        &mut self,
        lua: &Lua,
        json: Document<'_, '_>,
        node: NodeId,
    ) -> mlua::Result<Value> {
        self.buffers.memos.clear();
        let buffers = &mut self.buffers;
        let arguments = (&self.tables.array, &self.tables.memos, &self.make_exact);
        // SAFETY: `exec_raw` runs the closure in a protected call, with the arguments at the
        // positions that the constants give. A C function starts with 20 free slots.
        let value: Value = unsafe {
            lua.exec_raw(arguments, |state| {
                if (Builder { state, json, buffers }).push(node, 0).is_none() {
                    ffi::lua_pushnil(state);
                }
                ffi::lua_replace(state, 1);
                ffi::lua_settop(state, 1);
            })?
        };
        if value.is_nil() { Err(too_deep()) } else { Ok(value) }
    }
}

impl Builder<'_> {
    /// Pushes a node's value, and returns whether it is a float. Returns `None` if the value is nested
    /// too deeply.
    ///
    /// # Safety
    /// The state must be in a protected call, and have two free slots.
    unsafe fn push(&mut self, node: NodeId, depth: usize) -> Option<bool> {
        let state = self.state;
        let written = self.json.json(node);
        // SAFETY: each arm pushes one value, and needs at most one more slot on the way.
        unsafe {
            match written {
                [b'{' | b'[', ..] if depth == DEPTH_MAX => return None,
                [b'{' | b'[', ..] => self.push_table(node, depth + 1)?,
                [b'"', ..] => {
                    push_text(state, self.json.text_in(node, &mut self.buffers.unescaped))
                }
                b"null" => ffi::lua_pushlightuserdata(state, std::ptr::null_mut()),
                b"true" => ffi::lua_pushboolean(state, 1),
                b"false" => ffi::lua_pushboolean(state, 0),
                _ => match Number::of(written) {
                    Number::Integer(integer) => ffi::lua_pushinteger(state, integer),
                    Number::Float(float) => {
                        ffi::lua_pushnumber(state, float);
                        return Some(true);
                    }
                    Number::Exact => {
                        ffi::lua_pushvalue(state, MAKE_EXACT);
                        push_text(state, written);
                        ffi::lua_call(state, 1, 1);
                    }
                },
            }
        }
        Some(false)
    }

    /// Pushes the table of an object or an array, and stores its memo.
    ///
    /// # Safety
    /// The state must be in a protected call.
    unsafe fn push_table(&mut self, node: NodeId, depth: usize) -> Option<()> {
        let Self { state, json, .. } = *self;
        let is_array = json.is_array(node);
        let count = c_int::try_from(json.children(node).count()).unwrap_or(0);
        let memo_start = self.buffers.memos.len();
        let mut needs_memo = !is_array && count > 1;
        // SAFETY: the slots are reserved first. The new table is on top between the children, and
        // each child's key and value are taken off again by the call that stores them.
        unsafe {
            ffi::luaL_checkstack(state, SLOTS_PER_LEVEL, std::ptr::null());
            if is_array {
                ffi::lua_createtable(state, count, 0);
                ffi::lua_pushvalue(state, ARRAY);
                ffi::lua_setmetatable(state, -2);
            } else {
                ffi::lua_createtable(state, 0, count);
            }
            for (child, position) in json.children(node).zip(1..) {
                let Buffers { unescaped, memos } = &mut *self.buffers;
                let key = json.key_in(child, unescaped);
                varint::put_bytes(memos, key);
                if !is_array {
                    push_text(state, key);
                }
                let is_float = self.push(child, depth)?;
                needs_memo |= is_float;
                let float_text = if is_float { json.json(child) } else { b"" };
                varint::put_bytes(&mut self.buffers.memos, float_text);
                if is_array {
                    ffi::lua_rawseti(state, -2, position);
                } else {
                    ffi::lua_rawset(state, -3);
                }
            }
            if needs_memo {
                ffi::lua_pushvalue(state, -1);
                push_text(state, &self.buffers.memos[memo_start..]);
                ffi::lua_rawset(state, MEMOS);
            }
        }
        self.buffers.memos.truncate(memo_start);
        Some(())
    }
}
