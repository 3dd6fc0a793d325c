//! Writes a Lua value as JSON.
//!
//! The writer only reads Lua's values, by calls that run no script, collect no garbage and raise no
//! error. So the strings that it has seen stay where they are until it ends.

use std::ffi::c_int;
use std::io::Write;

use foldhash::HashMap;
use mlua::{Error, Lua, Value, ffi};

use super::tables::{ARRAY, DEPTH_MAX, MEMOS, Tables, too_deep};
use crate::base::varint;
use crate::fields::check_utf8;
use crate::fields::document::push_quoted;
use crate::interceptor::lua::stack::{as_error, text_at};

/// The position of `Tables::exact_numbers` on Lua's stack.
const EXACT_NUMBERS: c_int = 3;
/// The position of the value that is to be encoded.
const ROOT: c_int = 4;
/// One step needs room for a key, its value, and a copy of either.
const SLOTS_PER_STEP: c_int = 3;
/// A list of members starts with room for those of a usual object.
const USUAL_MEMBERS: usize = 16;

/// Every position that the methods take must be on the state's stack, and counted from its bottom.
struct Writer<'a> {
    state: *mut ffi::lua_State,
    bytes_max: usize,
    out: &'a mut Vec<u8>,
}

struct Member<'a> {
    key: &'a [u8],
    /// The position of the value on the stack, until the value is written.
    unwritten: Option<c_int>,
}

pub fn encode(
    lua: &Lua,
    tables: &Tables,
    value: Value,
    bytes_max: usize,
    out: &mut Vec<u8>,
) -> mlua::Result<()> {
    let arguments = (&tables.array, &tables.memos, &tables.exact_numbers, value);
    let mut outcome = Ok(());
    // SAFETY: `exec_raw` puts the arguments at the positions that the constants give.
    unsafe {
        lua.exec_raw::<()>(arguments, |state| {
            outcome = Writer { state, bytes_max, out }.write(ROOT, b"", 0);
            ffi::lua_settop(state, 0);
        })?;
    }
    outcome
}

/// Takes the key and the float's text of the next entry from a memo.
#[inline(always)]
fn take_entry<'m>(memo: &mut &'m [u8]) -> Option<(&'m [u8], &'m [u8])> {
    Some((varint::take_bytes(memo)?, varint::take_bytes(memo)?))
}

fn out_of_memory() -> Error {
    Error::MemoryError(String::new())
}

fn bad_keys() -> Error {
    Error::runtime("a table for JSON needs strings as keys, or 1, 2, 3 and so on")
}

impl<'a> Writer<'a> {
    /// Writes a value. `float_text` is how the float that was decoded at this spot was written.
    fn write(&mut self, position: c_int, float_text: &[u8], depth: usize) -> mlua::Result<()> {
        if self.out.len() > self.bytes_max {
            return Err(out_of_memory());
        }
        let state = self.state;
        // SAFETY: the position is on the stack, and the value is read only as the type that it has.
        unsafe {
            if let Some(text) = text_at(state, position) {
                return self.write_text(text);
            }
            match ffi::lua_type(state, position) {
                ffi::LUA_TTABLE if depth == DEPTH_MAX => return Err(too_deep()),
                ffi::LUA_TTABLE => self.write_table(position, depth + 1)?,
                ffi::LUA_TNUMBER if ffi::lua_isinteger(state, position) != 0 => {
                    let integer = ffi::lua_tointeger(state, position);
                    self.out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
                }
                ffi::LUA_TNUMBER => {
                    self.write_float(ffi::lua_tonumber(state, position), float_text)?;
                }
                ffi::LUA_TBOOLEAN => {
                    let truth =
                        if ffi::lua_toboolean(state, position) == 0 { "false" } else { "true" };
                    self.out.extend_from_slice(truth.as_bytes());
                }
                // The only light userdata that a script can get is `json.null`.
                ffi::LUA_TNIL | ffi::LUA_TLIGHTUSERDATA => self.out.extend_from_slice(b"null"),
                ffi::LUA_TFUNCTION => return Err(Error::runtime("JSON cannot hold a function")),
                _ => {
                    let text = self.look_up(EXACT_NUMBERS, position)?;
                    let text = text.ok_or_else(|| Error::runtime("JSON cannot hold an error"))?;
                    self.out.extend_from_slice(text);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn write_text(&mut self, text: &[u8]) -> mlua::Result<()> {
        check_utf8(text).map_err(as_error)?;
        push_quoted(self.out, text);
        Ok(())
    }

    fn write_float(&mut self, float: f64, float_text: &[u8]) -> mlua::Result<()> {
        let decoded = str::from_utf8(float_text).ok().and_then(|text| text.parse().ok());
        if decoded.map(f64::to_bits) == Some(float.to_bits()) {
            self.out.extend_from_slice(float_text);
        } else if float.is_finite() {
            write!(self.out, "{float:?}")?;
        } else {
            return Err(Error::runtime(format!("JSON cannot hold {float}")));
        }
        Ok(())
    }

    /// Makes room on the stack for one step.
    #[inline(always)]
    fn reserve(&self) -> mlua::Result<()> {
        // SAFETY: the call raises no error.
        let has_room = unsafe { ffi::lua_checkstack(self.state, SLOTS_PER_STEP) != 0 };
        if has_room { Ok(()) } else { Err(out_of_memory()) }
    }

    /// Returns the string that one of the `Tables` has for the value at `key`.
    fn look_up(&self, table: c_int, key: c_int) -> mlua::Result<Option<&'a [u8]>> {
        self.reserve()?;
        // SAFETY: there is room for the one value, and the table keeps the string.
        unsafe {
            ffi::lua_pushvalue(self.state, key);
            ffi::lua_rawget(self.state, table);
            let text = text_at(self.state, -1);
            ffi::lua_pop(self.state, 1);
            Ok(text)
        }
    }

    /// Writes a table as an array or an object.
    fn write_table(&mut self, table: c_int, depth: usize) -> mlua::Result<()> {
        let state = self.state;
        let memo = self.look_up(MEMOS, table)?.unwrap_or_default();
        let mut members = Vec::with_capacity(USUAL_MEMBERS);
        let mut items = 0;
        let mut last_item = 0;
        // SAFETY: each step has room, and ends with the key on top for `lua_next`. The table is not
        // changed, and keeps the strings that are its keys.
        unsafe {
            let top = ffi::lua_gettop(state);
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, table) != 0 {
                if let Some(key) = text_at(state, -2) {
                    // The value stays on the stack, below the key.
                    ffi::lua_insert(state, -2);
                    let unwritten = Some(ffi::lua_gettop(state) - 1);
                    members.push(Member { key, unwritten });
                    self.reserve()?;
                } else if ffi::lua_isinteger(state, -2) != 0 && ffi::lua_tointeger(state, -2) > 0 {
                    items += 1;
                    last_item = last_item.max(ffi::lua_tointeger(state, -2));
                    ffi::lua_pop(state, 1);
                } else {
                    return Err(bad_keys());
                }
            }
            if items != last_item || (items > 0 && !members.is_empty()) {
                return Err(bad_keys());
            }
            let is_array = items > 0
                || (members.is_empty()
                    && ffi::lua_getmetatable(state, table) != 0
                    && ffi::lua_rawequal(state, -1, ARRAY) != 0);
            if is_array {
                self.write_array(table, items, memo, depth)?;
            } else {
                self.write_object(&mut members, memo, depth)?;
            }
            ffi::lua_settop(state, top);
        }
        Ok(())
    }

    fn write_array(
        &mut self,
        table: c_int,
        items: i64,
        mut memo: &[u8],
        depth: usize,
    ) -> mlua::Result<()> {
        self.reserve()?;
        self.out.push(b'[');
        for item in 1..=items {
            if item > 1 {
                self.out.push(b',');
            }
            let (_, float_text) = take_entry(&mut memo).unwrap_or_default();
            // SAFETY: there is room for the item, and `write` leaves the stack as it finds it.
            unsafe {
                ffi::lua_rawgeti(self.state, table, item);
                self.write(ffi::lua_gettop(self.state), float_text, depth)?;
                ffi::lua_pop(self.state, 1);
            }
        }
        self.out.push(b']');
        Ok(())
    }

    /// Writes the keys that were decoded in their order, and then the others. Those are sorted,
    /// because a table's order differs from run to run.
    fn write_object(
        &mut self,
        members: &mut Vec<Member<'_>>,
        mut memo: &[u8],
        depth: usize,
    ) -> mlua::Result<()> {
        let by_key = HashMap::from_iter(members.iter().map(|member| member.key).zip(0usize..));
        self.out.push(b'{');
        let start = self.out.len();
        let mut write_once = |member: &mut Member<'_>, float_text: &[u8]| {
            let Some(position) = member.unwritten.take() else { return Ok(()) };
            if self.out.len() > start {
                self.out.push(b',');
            }
            self.write_text(member.key)?;
            self.out.push(b':');
            self.write(position, float_text, depth)
        };
        while let Some((key, float_text)) = take_entry(&mut memo) {
            if let Some(index) = by_key.get(key) {
                write_once(&mut members[*index], float_text)?;
            }
        }
        members.retain(|member| member.unwritten.is_some());
        members.sort_unstable_by_key(|member| member.key);
        members.iter_mut().try_for_each(|member| write_once(member, b""))?;
        self.out.push(b'}');
        Ok(())
    }
}
