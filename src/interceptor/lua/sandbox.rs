//! A Lua state with one script in it, which can reach nothing outside, and cannot run for ever.

use std::sync::Arc;
use std::time::Duration;

use mlua::chunk::ChunkMode;
use mlua::state::{GcGenParams, GcMode};
use mlua::{Error, Function, HookTriggers, Lua, LuaString, StdLib, Table, VmState, ffi};

use super::meter::{Meter, Overrun};
use super::returned::Returned;
use super::stack::push_text;
use super::{helpers, json};
use crate::event::Event;
use crate::fields::Rejection;

pub const OUT_OF_MEMORY: &str = "lua_memory";
const OUT_OF_STEPS: &str = "lua_steps";
const OUT_OF_TIME: &str = "lua_time";
const FAILED: &str = "lua_error";
const MEMORY_DETAIL: &str = "the script needs more than `max_memory`";
const STEPS_PER_HOOK: u32 = 1000;
/// What each item of a Lua list takes.
const BYTES_PER_ITEM: usize = 16;
/// New values are collected whenever Lua's memory has grown by this much, which for a small script is
/// after every few events. Each collection then frees only a few blocks, and glibc keeps those for
/// the same thread. With more at once, two cores can spend half their time waiting for the heap's lock.
const COLLECT_AT_GROWTH_PERCENT: i32 = 8;
const PRELUDE: &str = include_str!("prelude.lua");
const PRELUDE_NAME: &str = "=prelude";
const DETAIL_CHARS_MAX: usize = 500;

#[derive(Clone)]
pub struct Program {
    /// The script's name in error messages.
    pub name: String,
    pub text: Arc<[u8]>,
    pub steps_max: u64,
    pub time_max: Duration,
    pub memory_bytes_max: usize,
    pub growth_bytes_max: usize,
}

pub struct Sandbox {
    lua: Lua,
    pub program: Program,
    process: Function,
    exact_numbers: Table,
    pub meter: Arc<Meter>,
}

impl Sandbox {
    /// Creates a Lua state, and runs the script's top level in it.
    pub fn new(program: &Program) -> Result<Self, Rejection> {
        let meter = Arc::new(Meter::new(program.steps_max, program.time_max));
        let loaded = load(program, &meter).map_err(|error| explain(&error, program, &meter));
        let (lua, process, exact_numbers) = loaded?;
        let process = process.ok_or_else(|| {
            Rejection::new(FAILED, "the script must define `function process(event)`")
        })?;
        Ok(Self { lua, program: program.clone(), process, exact_numbers, meter })
    }

    /// Calls the script's function with the event as a table, and leaves its results in `returned`.
    /// Returns false if they take over `bytes_max`.
    pub fn process(
        &self,
        event: &Event<'_>,
        returned: &mut Returned,
        bytes_max: usize,
    ) -> mlua::Result<bool> {
        self.meter.begin_event();
        let mut fits = Ok(false);
        // SAFETY: `exec_raw` runs the closure in a protected call, with its arguments on the stack and
        // 20 free slots. The closure owns nothing that has a destructor while Lua can raise an error.
        unsafe {
            self.lua.exec_raw::<()>((&self.exact_numbers, &self.process), |state| {
                ffi::lua_createtable(state, 0, 2);
                push_text(state, event.body);
                ffi::lua_setfield(state, -2, c"body".as_ptr());
                ffi::lua_createtable(state, 0, 0);
                for (name, value) in event.headers() {
                    push_text(state, name.as_bytes());
                    push_text(state, value);
                    ffi::lua_rawset(state, -3);
                }
                ffi::lua_setfield(state, -2, c"headers".as_ptr());
                ffi::lua_call(state, 1, ffi::LUA_MULTRET);
                fits = returned.read(state, event, bytes_max);
                ffi::lua_settop(state, 0);
            })?;
        }
        fits
    }

    #[cold]
    pub fn explain(&self, error: &Error) -> Rejection {
        explain(error, &self.program, &self.meter)
    }

    /// Returns whether `explain` gave this rejection because Lua's own memory was full.
    pub fn is_out_of_memory(why: &Rejection) -> bool {
        why.reason == OUT_OF_MEMORY && why.detail == MEMORY_DETAIL
    }
}

fn load(program: &Program, meter: &Arc<Meter>) -> mlua::Result<(Lua, Option<Function>, Table)> {
    let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8;
    let lua = Lua::new_with(libraries, mlua::LuaOptions::new())?;
    run_prelude(&lua, program, meter)?;
    let young = GcGenParams::default().minor_multiplier(COLLECT_AT_GROWTH_PERCENT);
    lua.gc_set_mode(GcMode::Generational(young));
    let exact_numbers = json::install(&lua, program.memory_bytes_max, meter.clone())?;
    helpers::install(&lua, meter)?;
    lua.set_memory_limit(program.memory_bytes_max)?;
    let meter = meter.clone();
    let name = program.name.clone();
    lua.set_hook(HookTriggers::new().every_nth_instruction(STEPS_PER_HOOK), move |_, frame| {
        let Some(overrun) = meter.spend(STEPS_PER_HOOK.into()) else {
            return Ok(VmState::Continue);
        };
        let is_in_prelude = frame.source().source.as_deref() == Some(PRELUDE_NAME);
        let line = if is_in_prelude { None } else { frame.current_line() };
        let prefix = line.map(|line| format!("{name}:{line}: ")).unwrap_or_default();
        Err(Error::runtime(prefix + overrun.explanation()))
    })?;
    let script = lua.load(&*program.text).set_name(format!("={}", program.name));
    script.set_mode(ChunkMode::Text).exec()?;
    let process = lua.globals().raw_get::<mlua::Value>("process")?.as_function().cloned();
    Ok((lua, process, exact_numbers))
}

fn run_prelude(lua: &Lua, program: &Program, meter: &Arc<Meter>) -> mlua::Result<()> {
    let own = meter.clone();
    let is_spent = lua.create_function(move |_, ()| Ok(own.overrun().is_some()))?;
    let own = meter.clone();
    let check_time = lua.create_function(move |_, ()| own.check())?;
    let find = |_: &Lua, (text, sought, start): (LuaString, LuaString, Option<isize>)| {
        Ok(find_plain(&text.as_bytes(), &sought.as_bytes(), start.unwrap_or(1)).unzip())
    };
    let items_max = program.memory_bytes_max / BYTES_PER_ITEM;
    let arguments = (is_spent, check_time, lua.create_function(find)?, items_max);
    lua.load(PRELUDE).set_name(PRELUDE_NAME).call(arguments)
}

/// Does what Lua's `string.find` does for plain text, in linear time. Positions count from 1, and a
/// negative `start` counts from the end.
fn find_plain(text: &[u8], sought: &[u8], start: isize) -> Option<(usize, usize)> {
    let skipped = match start {
        ..0 => text.len().saturating_add_signed(start),
        _ => start.unsigned_abs().saturating_sub(1),
    };
    let before = skipped + memchr::memmem::find(text.get(skipped..)?, sought)?;
    Some((before + 1, before + sought.len()))
}

/// Turns Lua's error into a rejection, whose detail starts with the script's line if Lua knows it.
fn explain(error: &Error, program: &Program, meter: &Meter) -> Rejection {
    let mut cause = error;
    while let Error::CallbackError { cause: inner, .. } = cause {
        cause = inner;
    }
    let reason = match (meter.overrun(), cause) {
        (Some(Overrun::Steps), _) => OUT_OF_STEPS,
        (Some(Overrun::Time | Overrun::Interrupted), _) => OUT_OF_TIME,
        (None, Error::MemoryError(_)) => return Rejection::new(OUT_OF_MEMORY, MEMORY_DETAIL),
        (None, _) => FAILED,
    };
    let message = match cause {
        Error::RuntimeError(message) | Error::SyntaxError { message, .. } => message.clone(),
        other => other.to_string(),
    };
    let message = message.split("\nstack traceback:").next().unwrap_or_default();
    let whole = error.to_string();
    let prefix = format!("{}:", program.name);
    let frame = whole.lines().find_map(|line| line.strip_prefix('\t')?.strip_prefix(&prefix));
    let prefix = match frame.and_then(|rest| rest.split(':').next()) {
        Some(line) if !message.starts_with(&prefix) => format!("{prefix}{line}: "),
        _ => String::new(),
    };
    // A long message is cut between words, because half a word would get past a mask that matches
    // the whole word.
    let cut = message.char_indices().nth(DETAIL_CHARS_MAX).map(|(end, _)| &message[..end]);
    let kept = cut.map_or(message, |cut| cut.rsplit_once(' ').map_or("", |(words, _)| words));
    Rejection::new(reason, prefix + &kept.replace('\n', " "))
}
