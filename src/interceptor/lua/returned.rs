//! Reads what a script has returned for one event.
//!
//! The reader uses Lua's C interface, because the guards of `mlua` take longer than the reading. It
//! only reads values, by calls that run no script, collect no garbage and raise no error.

use std::ffi::c_int;
use std::io::Write;

use mlua::{Error, ffi};

use super::stack::text_at;
use crate::base::varint;
use crate::event::{Event, HeaderBuf, Headers};

const RETURN_HINT: &str = "`process` must return an event, a list of events, or false to drop it";
/// About what an event takes in a batch besides its body and headers.
const BYTES_PER_EVENT: usize = 16;
/// The position on Lua's stack of the table that has the text of each exact number.
const EXACT_NUMBERS: c_int = 1;
/// The position of the script's result.
const RESULT: c_int = 2;

/// The events that a script has returned for one event. The buffers are reused.
#[derive(Default)]
pub struct Returned {
    /// The body and then the encoded headers of each event, each after its length.
    data: Vec<u8>,
    pub events: usize,
    headers: HeaderBuf,
    /// The text of a body that is a number, or the values of an event's headers.
    texts: Vec<u8>,
}

/// What a table holds, whether it is an event or a list of them.
struct Contents {
    /// The positions on Lua's stack of the values of `body` and `headers`, which may be nil.
    body: c_int,
    headers: c_int,
    /// The keys that are integers.
    positions: Vec<i64>,
    has_other_keys: bool,
    has_other_tables: bool,
}

/// Returns about how many bytes an event takes once its common headers have become its own.
pub fn size_of_event(event: &Event<'_>) -> usize {
    BYTES_PER_EVENT + event.body.len() + event.own.encoded().len() + event.common.encoded().len()
}

impl Returned {
    /// Replaces the events with those on Lua's stack. Returns false if they take over `bytes_max`,
    /// which Lua's memory does not prevent, since a list can refer to one string many times.
    ///
    /// # Safety
    /// The stack must hold the table of exact numbers, then the script's results, and nothing else.
    /// It must have room for eight values.
    pub unsafe fn read(
        &mut self,
        state: *mut ffi::lua_State,
        original: &Event<'_>,
        bytes_max: usize,
    ) -> mlua::Result<bool> {
        self.data.clear();
        self.events = 0;
        // SAFETY: the result is read only if it is the only one. The stack then holds at most eight
        // values: the exact numbers, a list, one of its events, that event's body and headers, and
        // the three that a walk over the headers needs.
        unsafe {
            match (ffi::lua_gettop(state) == RESULT).then(|| ffi::lua_type(state, RESULT)) {
                Some(ffi::LUA_TBOOLEAN) if ffi::lua_toboolean(state, RESULT) == 0 => {
                    return Ok(true);
                }
                Some(ffi::LUA_TTABLE) => {}
                _ => return Err(Error::runtime(RETURN_HINT)),
            }
            let mut contents = Contents::of(state, RESULT);
            if contents.positions.is_empty() && contents.has_other_keys {
                return self.push(state, &contents, original, bytes_max);
            }
            // A table under another key, or a `body` beside the numbered items, may be an event that
            // would be lost. A count, such as the `n` that `table.pack` sets, does no harm.
            if contents.has_other_tables || ffi::lua_type(state, contents.body) != ffi::LUA_TNIL {
                let complaint = format!("{RETURN_HINT}; a list has only integers as keys");
                return Err(Error::runtime(complaint));
            }
            contents.positions.sort_unstable();
            for position in contents.positions {
                ffi::lua_settop(state, RESULT);
                if ffi::lua_rawgeti(state, RESULT, position) != ffi::LUA_TTABLE {
                    return Err(Error::runtime(RETURN_HINT));
                } else if !self.push(
                    state,
                    &Contents::of(state, RESULT + 1),
                    original,
                    bytes_max,
                )? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    pub fn size_bytes(&self) -> usize {
        self.data.len() + self.events * BYTES_PER_EVENT
    }

    /// Lists the body and the headers of each event.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Headers<'_>)> {
        let mut rest = &self.data[..];
        std::iter::from_fn(move || {
            let body = varint::take_bytes(&mut rest)?;
            Some((body, Headers::from_encoded(varint::take_bytes(&mut rest)?)))
        })
    }

    /// Adds one event, and returns whether all still fit. An event without `headers` gets those of
    /// the `original`.
    ///
    /// # Safety
    /// The event's contents must be on the stack, which must have three free slots.
    unsafe fn push(
        &mut self,
        state: *mut ffi::lua_State,
        event: &Contents,
        original: &Event<'_>,
        bytes_max: usize,
    ) -> mlua::Result<bool> {
        self.texts.clear();
        self.headers.clear();
        // SAFETY: the caller promises the positions and the room.
        unsafe {
            let body = match text_at(state, event.body) {
                Some(text) => text,
                None if push_number(state, event.body, &mut self.texts) => &self.texts,
                None => {
                    let complaint = "`process` has returned an event whose `body` is no string";
                    return Err(Error::runtime(complaint));
                }
            };
            if body.len() > bytes_max {
                return Ok(false);
            }
            varint::put_bytes(&mut self.data, body);
            match ffi::lua_type(state, event.headers) {
                ffi::LUA_TNIL => {
                    original.headers().for_each(|(name, value)| self.headers.push_new(name, value));
                }
                ffi::LUA_TTABLE if self.read_headers(state, event.headers, bytes_max)? => {}
                ffi::LUA_TTABLE => return Ok(false),
                _ => {
                    let complaint = "`process` has returned an event whose `headers` is no table";
                    return Err(Error::runtime(complaint));
                }
            }
        }
        varint::put_bytes(&mut self.data, self.headers.view().encoded());
        self.events += 1;
        Ok(self.size_bytes() <= bytes_max)
    }

    /// Sets the headers to those of a table. Returns false if they take over `bytes_max`.
    ///
    /// # Safety
    /// The table must be at this position of the stack, which must have three free slots.
    unsafe fn read_headers(
        &mut self,
        state: *mut ffi::lua_State,
        table: c_int,
        bytes_max: usize,
    ) -> mlua::Result<bool> {
        let unfit = || Error::runtime("a header needs a name, and a string, number or boolean");
        let mut pairs = Vec::new();
        let mut name_bytes = 0;
        self.texts.clear();
        // SAFETY: each step leaves only the key on the stack, and the table keeps the names.
        unsafe {
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, table) != 0 {
                let name = text_at(state, -2).and_then(|name| str::from_utf8(name).ok());
                let name = name.ok_or_else(unfit)?;
                let start = self.texts.len();
                if let Some(text) = text_at(state, -1) {
                    self.texts.extend_from_slice(text);
                } else if ffi::lua_type(state, -1) == ffi::LUA_TBOOLEAN {
                    write!(self.texts, "{}", ffi::lua_toboolean(state, -1) != 0)?;
                } else if !push_number(state, -1, &mut self.texts) {
                    return Err(unfit());
                }
                pairs.push((name, start..self.texts.len()));
                name_bytes += name.len();
                if name_bytes + self.texts.len() > bytes_max {
                    return Ok(false);
                }
                ffi::lua_pop(state, 1);
            }
        }
        // The headers are sorted, because a table's order differs from run to run.
        pairs.sort_unstable_by_key(|(name, _)| *name);
        pairs.into_iter().for_each(|(name, span)| self.headers.push_new(name, &self.texts[span]));
        Ok(true)
    }
}

impl Contents {
    /// Walks a table once, and leaves the values of `body` and `headers` on the stack.
    ///
    /// # Safety
    /// The table must be on top of the stack, at this position, and there must be four free slots.
    unsafe fn of(state: *mut ffi::lua_State, table: c_int) -> Self {
        let mut contents = Self {
            body: table + 1,
            headers: table + 2,
            positions: Vec::new(),
            has_other_keys: false,
            has_other_tables: false,
        };
        // SAFETY: each step takes the value off the stack, and leaves the key for `lua_next`.
        unsafe {
            // The slots of the body, of the headers and of the first key all start as nil.
            ffi::lua_settop(state, table + 3);
            while ffi::lua_next(state, table) != 0 {
                if ffi::lua_isinteger(state, -2) != 0 {
                    contents.positions.push(ffi::lua_tointeger(state, -2));
                } else {
                    contents.has_other_keys = true;
                    contents.has_other_tables |= ffi::lua_type(state, -1) == ffi::LUA_TTABLE;
                    match text_at(state, -2) {
                        Some(b"body") => ffi::lua_copy(state, -1, contents.body),
                        Some(b"headers") => ffi::lua_copy(state, -1, contents.headers),
                        _ => {}
                    }
                }
                ffi::lua_pop(state, 1);
            }
        }
        contents
    }
}

/// Appends the text of a number, and returns false for any other value. Unlike Lua's `tostring`,
/// this rounds no float.
///
/// # Safety
/// The position must be on the stack, which must have a free slot.
unsafe fn push_number(state: *mut ffi::lua_State, position: c_int, out: &mut Vec<u8>) -> bool {
    // SAFETY: the value is read only as the type that it has, and the stack is left as it was.
    unsafe {
        match ffi::lua_type(state, position) {
            ffi::LUA_TNUMBER if ffi::lua_isinteger(state, position) != 0 => {
                write!(out, "{}", ffi::lua_tointeger(state, position)).is_ok()
            }
            ffi::LUA_TNUMBER => write!(out, "{}", ffi::lua_tonumber(state, position)).is_ok(),
            ffi::LUA_TUSERDATA => {
                ffi::lua_pushvalue(state, position);
                ffi::lua_rawget(state, EXACT_NUMBERS);
                let text = text_at(state, -1);
                out.extend_from_slice(text.unwrap_or_default());
                ffi::lua_pop(state, 1);
                text.is_some()
            }
            _ => false,
        }
    }
}
