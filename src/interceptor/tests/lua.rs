use super::*;
use crate::event::Fact;

/// The body of `process` starts on line 2.
fn list(body: &str, keys: &str) -> String {
    format!("{{ type = 'lua', script = '''function process(event)\n{body}\nend''', {keys} }}")
}

fn value_of(expression: &str, line: &str) -> String {
    let body = format!("local b = event.body; return {{ body = tostring({expression}) }}");
    run(&list(&body, ""), &[line]).concat()
}

fn rejection(body: &str, keys: &str) -> String {
    let script = list(&format!("if event.body == 'ok' then return event end {body}"), keys);
    let batch = apply(&script, &["x", "ok"], HeaderBuf::default(), &mut Pass::default());
    assert_eq!(show(&batch)[1], "ok");
    let event = batch.iter().next().unwrap();
    format!("{} {}", event.rejected.unwrap(), event.detail())
}

#[test]
fn an_event_becomes_none_one_or_several_and_keeps_its_line() {
    let body = "if event.body == '' then return false end
        if event.body == 'one' then event.headers = { n = 1, ok = true } return event end
        local events = {}
        for _, word in ipairs(regex.all(event.body, [[\\w+]])) do events[#events + 1] = { body = word } end
        return events";
    let mut common = HeaderBuf::default();
    let mut pass = Pass::default();
    common.set("file", b"f");
    common.set_fact(Fact::Lines, "1 4");
    let batch = apply(&list(body, ""), &["", "a b", "-", "one"], common, &mut pass);
    assert_eq!(show(&batch), ["a file=f", "b file=f", "one n=1 ok=true"]);
    let lines: Vec<_> =
        crate::interceptor::chain::pieces::lines_of(&batch).each(3).unwrap().collect();
    assert_eq!((lines, pass.filtered), (vec![2, 2, 4], 2));
}

#[test]
fn one_field_is_read_and_set_and_the_rest_keeps_its_bytes() {
    let line = r#"{"a": 1.10, "b": {"c": [1, "\u00e9"]}, "n": null, "id": 13088165645273925489, "a": 2.50}"#;
    for (expression, expected) in [
        ("json.get(b, 'a')", "2.5"),
        ("json.get(b, 'b.c[-1]')", "é"),
        ("json.encode(json.get(b, 'b'))", r#"{"c":[1,"é"]}"#),
        ("json.get(b, 'n')", "nil"),
        ("json.get(b, 'id')", "13088165645273925489"),
        ("json.get(b, 'x') or json.get(b, 'a.x')", "nil"),
        ("json.get(json.set(b, 'a', 7), 'a') .. json.get(b, 'a')", "72.5"),
        ("json.set('{ \"a\": 1.0 }', 'x.y', { false })", r#"{ "a": 1.0 ,"x":{"y":[false]}}"#),
        (
            "json.set(b, 'a', nil)",
            r#"{"b": {"c": [1, "\u00e9"]}, "n": null, "id": 13088165645273925489}"#,
        ),
        ("json.set('{\"k\":1,\"k\":2}', 'k', json.get(b, 'id'))", r#"{"k":13088165645273925489}"#),
        // A `set` that fails must leave no trace in what the next call sees.
        ("not pcall(json.set, b, 'a.x', 1) and json.set(b, 'x', nil) == b", "true"),
    ] {
        assert_eq!(value_of(expression, line), expected, "{expression}");
    }
    for (call, complaint) in [
        ("json.get(event.body, 'a')", "the line is not JSON"),
        ("json.get(' ', 'a')", "`skip_blank_lines`"),
        ("json.set('{}', 'a')", "json.set takes a text, a path and one value"),
        ("json.set('{\"a\":1}', 'a.b', 1)", "cannot be set"),
        ("json.get('{}', '')", "cannot be empty"),
        ("json.get('{}', ('a.'):rep(101))", "a path may have 200 bytes"),
    ] {
        let why = rejection(call, "");
        assert!(why.starts_with("lua_error script:2: ") && why.contains(complaint), "{why}");
    }
}

#[test]
fn json_regex_and_time_are_at_hand() {
    let json = r#"{"a":[],"b":{},"c":[1,null,2.5,{"d":false}],"e":"é\n","f":9007199254740993}"#;
    assert_eq!(value_of("json.encode(json.decode(b))", json), json);
    for (expression, expected) in [
        ("json.encode({ z = json.array(), y = json.null })", r#"{"y":null,"z":[]}"#),
        (r"select(2, regex.match(b, [[(\d+)-(\d+)]]))", "03"),
        ("regex.match(b, 'x')", "nil"),
        (r"regex.replace(b, [[(\d+)-]], '$1/')", "2024/03/05"),
        ("time.parse(b, '%F', '+01:00')", "1709593200000"),
        ("time.format(time.parse(b) + 500)", "2024-03-05T00:00:00.5Z"),
        ("time.format(0, '%H', 'Asia/Shanghai')", "08"),
        ("b:find('-', 6, true)", "8"),
        ("pcall(json.decode, b)", "false"),
        (
            "io or os or require or load or dofile or loadfile or debug or package or coroutine",
            "nil",
        ),
    ] {
        assert_eq!(value_of(expression, "2024-03-05"), expected, "{expression}");
    }
}

#[test]
fn an_error_rejects_that_event_and_names_the_line() {
    for (body, expected) in [
        ("\nreturn event.absent.x", "lua_error script:3: attempt to index a nil value"),
        ("error('no good')", "lua_error script:2: no good"),
        ("\n\njson.decode(event.body)", "lua_error script:4: the line is not JSON"),
        ("event.body:gsub('a', '')", "lua_error script:2: string.gsub has no limit"),
        ("event.body:find('a+')", "lua_error script:2: string.find takes only plain"),
        ("local t = {} t.t = t json.encode(t)", "lua_error script:2: JSON may be 100 levels"),
        ("setmetatable({}, { __gc = error })", "lua_error script:2: `__gc`"),
        ("", "lua_error `process` must return"),
        ("return { headers = {} }", "lua_error `process` has returned an event whose"),
        ("event.headers.a = {} return event", "lua_error a header needs"),
    ] {
        let found = rejection(body, "");
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn steps_and_memory_are_limited() {
    let limits = "max_steps = 100000, max_memory = '2MiB', max_growth = '2MiB'";
    for (body, expected) in [
        ("while true do end", "lua_steps script:2: it takes more than `max_steps`"),
        ("while true do pcall(function() while true do end end) end", "lua_steps script:2:"),
        ("kept = {} while true do kept[#kept + 1] = ('x'):rep(9999) end", "lua_memory"),
        ("local long = ('x'):rep(1e9)", "lua_memory"),
        ("table.move({}, 1, 1e15, 2)", "lua_error script:2: a list of"),
        (
            "table.remove(setmetatable({}, { __len = function() return 1 << 60 end }), 1)",
            "lua_error script:2: a list of",
        ),
        ("json.decode('[' .. ('0,'):rep(100000) .. '0]')", "lua_memory"),
        ("local e = { body = ('x'):rep(500000) } return { e, e, e, e, e }", "lua_memory"),
        ("local t = ('x'):rep(999) for _ = 1, 50 do t = { t, t } end json.encode(t)", "lua_memory"),
    ] {
        let found = rejection(body, limits);
        assert!(found.starts_with(expected), "{found}");
    }
    let leaking =
        list("kept = { kept, ('x'):rep(99999) } for _ = 1, 9999 do end return event", limits);
    assert_eq!(run(&leaking, &["a"; 100]), ["a"; 100]);
}

#[test]
fn a_step_that_is_slow_by_itself_is_limited_by_time() {
    let limits = "max_steps = 1000000000000, max_time = '20ms'";
    for body in [
        "while true do end",
        "while true do pcall(string.rep, 'x', 1e6) end",
        "local text = ('a'):rep(999) while true do pcall(regex.match, text, [[(a)\\1b]]) end",
    ] {
        let found = rejection(body, limits);
        assert!(found.starts_with("lua_time") && found.contains("`max_time`"), "{found}");
    }
    assert_eq!(value_of("#string.rep('', 1e12)", "x"), "0");
    let text = "(('a'):rep(1e6) .. 'b')";
    assert_eq!(value_of(&format!("{text}:find(('a'):rep(5e5) .. 'b')"), "x"), "500001");
    assert_eq!(value_of(&format!("select(2, {text}:find(('a'):rep(99), -200))"), "x"), "999900");
    assert_eq!(value_of(&format!("{text}:find(('a'):rep(99), 2e6)"), "x"), "nil");
}

#[test]
fn a_list_keeps_every_event_whatever_its_gaps() {
    let events = "local a, b, c = { body = 'a' }, { body = 'b' }, { body = 'c' } return ";
    for returned in [
        "{ [1] = a, [3] = b, [1000] = c }",
        "{ [2] = b, [0] = a, [9] = c }",
        "table.pack(nil, a, nil, b, c)",
    ] {
        assert_eq!(run(&list(&format!("{events}{returned}"), ""), &["x"]), ["a", "b", "c"]);
    }
    for returned in ["{ a, other = b }", "{ body = 'a', [2] = b }", "{ a, [1.5] = b }", "a, b"] {
        let found = rejection(&format!("{events}{returned}"), "");
        assert!(found.starts_with("lua_error `process` must return"), "{returned}: {found}");
    }
}

#[test]
fn growth_is_limited_for_the_whole_batch_and_spares_ordinary_events() {
    let body = "local events = {} for at = 1, tonumber(event.body) do events[at] = event end return events";
    let found = run(&list(body, "max_growth = '32KiB'"), &["1000", "9000", "1000", "2"]);
    let count = |body: &str| found.iter().filter(|shown| *shown == body).count();
    assert_eq!((count("1000"), count("2"), found.len()), (1000, 2, 1004));
    assert!(found[1000..1002].iter().all(|shown| shown.ends_with(" !lua_memory")));
}

#[test]
fn json_comes_back_as_it_was_written() {
    for json in [
        r#"{"z":1,"id":13088165645273925489,"a":-13088165645273925490,"":{"y":{},"x":[]}}"#,
        "[0.12345678901234567890123,1.10,1E3,1e999,-1e-999,-0,-0.0,0.10000000000000001,null,[2.50]]",
        r#"{"b":null,"a":9007199254740993.0,"c":100000000000000000000}"#,
    ] {
        assert_eq!(value_of("json.encode(json.decode(b))", json), json);
    }
    let line = r#"{"z":1.10,"id":13088165645273925489,"next":13088165645273925490,"y":2.50}"#;
    let with = |expression: &str| {
        value_of(&format!("(function(t) {expression} end)(json.decode(b))"), line)
    };
    assert_eq!(
        with("t.y = t.y * 2 t.b = t.id t.a = 1 t.id, t.next = nil return json.encode(t)"),
        r#"{"z":1.10,"y":5.0,"a":1,"b":13088165645273925489}"#
    );
    assert_eq!(with("return 'id ' .. t.id"), "id 13088165645273925489");
    assert_eq!(with("return t.id < t.next and t.id ~= t.next and t.id > 5"), "true");
    assert_eq!(with("return ({ [t.id] = 'same' })[json.decode(b).id]"), "same");
    assert_eq!(with("return t.id / 1 == tonumber(t.id) and math.floor(t.id / 1e18)"), "13");
    for truth in ["json.decode('9223372036854775808') >= 2^63", "json.decode('1e400') < math.huge"]
    {
        assert_eq!(value_of(truth, ""), "true", "{truth}");
    }
    let header = list("event.headers.id = json.decode(event.body) return event", "");
    assert_eq!(run(&header, &["1e999"]), ["1e999 id=1e999"]);
    let found = rejection("json.encode({ [0] = 1, 1, nil, 3 })", "");
    assert!(found.contains("a table for JSON needs"), "{found}");
}

#[test]
fn mistakes_are_explained() {
    for (keys, expected) in [
        ("'lua'", "set one of"),
        ("'lua', script = \"\\nfunction (\"", "script:2:"),
        ("'lua', script = 'x = 1'", "must define"),
        ("'lua', script = 'while true do end'", "`max_steps`"),
        ("'lua', file = 'absent.lua'", "cannot read"),
    ] {
        assert!(mistake(keys).contains(expected), "{}", mistake(keys));
    }
}

#[test]
fn json_encode_keeps_the_digits_of_a_float_and_integers_wrap() {
    assert_eq!(
        value_of("json.encode(json.decode(b).a)", r#"{"a":1234567890123.45}"#),
        "1234567890123.45"
    );
    assert_eq!(
        value_of("json.decode(b).a + 1", r#"{"a":9223372036854775807}"#),
        "-9223372036854775808"
    );
}

#[test]
fn tostring_keeps_every_digit_of_a_float() {
    for number in ["1234567890123.45", "0.30000000000000004", "1.5", "2.0", "7"] {
        assert_eq!(value_of("tostring(json.decode(b))", number), number);
    }
}

#[test]
fn a_script_cannot_give_decoded_arrays_a_finalizer() {
    let found = rejection("getmetatable(json.array()).__gc = function() end", "");
    assert!(found.starts_with("lua_error"), "{found}");
}

#[test]
#[ignore = "decodes very many numbers, which is slow"]
fn exact_numbers_that_are_no_longer_used_take_no_memory() {
    let body = "for n = 1, 150000 do json.decode(string.format('1%020d', n)) end return event";
    let keys = "max_memory = '8MiB', max_steps = 100000000, max_time = '10m'";
    assert_eq!(run(&list(body, keys), &["kept"]), ["kept"]);
}
