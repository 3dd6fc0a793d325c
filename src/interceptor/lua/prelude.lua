-- This runs before the script. It removes whatever reads files, and whatever could run for long
-- within one step, where the agent cannot stop it.

local is_spent, check_time, find_long, items_max = ...
local error, pcall, rawget, setmetatable, tonumber, type =
  error, pcall, rawget, setmetatable, tonumber, type
local find, rep, move = string.find, string.rep, table.move

-- A library function that loops this often is slow enough to be worth a look at the clock.
local LONG_LOOP = 10000
-- Lua's search takes the product of both lengths at worst, so a longer text is sought in Rust.
local LONG_SOUGHT = 64

dofile, loadfile, load, print, warn, xpcall, collectgarbage, string.dump = nil

local function unless_spent(ok, ...)
  if not ok and is_spent() then error(..., 0) end
  return ok, ...
end
function _G.pcall(...) return unless_spent(pcall(...)) end

function _G.setmetatable(table, meta)
  if meta and rawget(meta, "__gc") ~= nil then error("`__gc` is not available", 2) end
  return setmetatable(table, meta)
end

-- Only an exact number of `json.decode` is a userdata, apart from `json.null` and errors.
function _G.tonumber(value, base)
  local number = tonumber(value, base)
  if number == nil and type(value) == "userdata" then return tonumber(tostring(value)) end
  return number
end

-- Lua prints a float with 14 digits, and a float may need 17 to be read back as itself.
local format, number_type, plain_tostring = string.format, math.type, tostring
function _G.tostring(value)
  local text = plain_tostring(value)
  if number_type(value) ~= "float" or value ~= value or tonumber(text) == value then return text end
  for digits = 15, 17 do
    text = format("%." .. digits .. "g", value)
    if tonumber(text) == value then break end
  end
  return text
end

local function refuse(old, new)
  return function() error(old .. " has no limit on its time; use " .. new, 2) end
end
string.match = refuse("string.match", "regex.match")
string.gmatch = refuse("string.gmatch", "regex.all")
string.gsub = refuse("string.gsub", "regex.replace")

function string.find(text, sought, start, plain)
  if not plain and find(sought, "[%^%$%*%+%?%.%(%[%%%-]") then
    error("string.find takes only plain text, with `true` as its fourth argument; or use regex.match", 2)
  end
  if type(sought) == "string" and #sought > LONG_SOUGHT then return find_long(text, sought, start) end
  return find(text, sought, start, true)
end

-- The limit on memory bounds the repeats of any text but the empty one.
function string.rep(text, count, separator)
  if text == "" and (separator or "") == "" then return "" end
  if (tonumber(count) or 0) > LONG_LOOP then check_time() end
  return rep(text, count, separator)
end

local function check_items(items)
  if items > items_max then error("a list of " .. items .. " items cannot fit in `max_memory`", 3) end
  check_time()
end

function table.move(list, first, last, ...)
  local items = last + 0.0 - first
  if items > LONG_LOOP then check_items(items) end
  return move(list, first, last, ...)
end

-- A table with gaps, or with `__len`, can claim any length.
for _, name in ipairs({ "concat", "insert", "remove", "sort" }) do
  local original = table[name]
  table[name] = function(list, ...)
    if type(list) == "table" and #list > LONG_LOOP then check_items(#list) end
    return original(list, ...)
  end
end
