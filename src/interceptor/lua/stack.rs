//! Passes texts and errors between Rust and Lua.

use std::ffi::c_int;

use mlua::{Error, ffi};

use crate::fields::Rejection;

pub fn as_error(why: Rejection) -> Error {
    Error::runtime(why.detail)
}

/// Pushes a copy of a text.
///
/// # Safety
/// The state must have a free slot. It must also be in a protected call with no destructor pending
/// since that call began, because Lua jumps back there if it runs out of memory.
#[inline(always)]
pub unsafe fn push_text(state: *mut ffi::lua_State, text: &[u8]) {
    // SAFETY: Lua reads only so many bytes, and the caller promises the rest.
    unsafe { ffi::lua_pushlstring(state, text.as_ptr().cast(), text.len()) };
}

/// Returns the bytes of the value at a position of the stack, or `None` if it is not a string.
///
/// # Safety
/// The position must be on the stack, and Lua must keep the string for as long as its bytes are used.
#[inline(always)]
pub unsafe fn text_at<'a>(state: *mut ffi::lua_State, position: c_int) -> Option<&'a [u8]> {
    // SAFETY: for a string, `lua_tolstring` converts nothing, and gives its bytes and their number.
    unsafe {
        if ffi::lua_type(state, position) != ffi::LUA_TSTRING {
            return None;
        }
        let mut len = 0;
        let start = ffi::lua_tolstring(state, position, &mut len);
        Some(std::slice::from_raw_parts(start.cast(), len))
    }
}
