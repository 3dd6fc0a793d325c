use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::*;

fn index_of(text: &[u8]) -> Index {
    let mut index = Index::default();
    index.read(text).unwrap();
    index
}

fn any_value(rng: &mut fastrand::Rng, depth: u32) -> Value {
    let items = 0..rng.usize(..4);
    match rng.u8(if depth == 0 { 0..4 } else { 0..7 }) {
        0 => json!(rng.i64(..)),
        1 => json!(rng.f64() * 1e-9),
        2 => json!([Value::Null, json!(true), json!(false)][rng.usize(..3)]),
        3 => json!("é \"a long string\"\n\u{1}".chars().skip(rng.usize(..20)).collect::<String>()),
        4 => items.map(|_| any_value(rng, depth - 1)).collect(),
        _ => items.map(|_| (rng.char('a'..='c').to_string(), any_value(rng, depth - 1))).collect(),
    }
}

#[test]
fn it_takes_for_json_what_serde_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut text = any_value(&mut rng, 3).to_string().into_bytes();
        for _ in 0..rng.u8(..3) {
            let at = rng.usize(..=text.len());
            let other = if rng.bool() { rng.choice(*b"{}[]\",:\\ \t\x01-+.eE0u") } else { None };
            text.splice(at..text.len().min(at + rng.usize(..2)), other);
        }
        let is_json =
            str::from_utf8(&text).is_ok_and(|it| serde_json::from_str::<IgnoredAny>(it).is_ok());
        let shown = String::from_utf8_lossy(&text);
        assert_eq!(Index::default().read(&text).is_ok(), is_json, "{shown}");
    }
    assert!(Index::default().read(("[".repeat(1 << 18) + &"]".repeat(1 << 18)).as_bytes()).is_ok());
}

#[test]
fn paths_go_into_objects_and_arrays() {
    let text =
        br#"{"a":{"b":[1,{"c":2},[3]]},"x.y":{"z":4},"\u006b":5,"d":6,"d":7,"ab":8,"n":null}"#;
    let index = index_of(text);
    let json = Document::new(text, &index);
    let get = |path| json.get(&FieldPath::new(path)).map(|it| str::from_utf8(it).unwrap());
    let found = ["a.b[0]", "a.b[1].c", "a.b[-1][0]", "x.y.z", "k", "d", "ab"].map(get);
    assert_eq!(found, ["1", "2", "3", "4", "5", "7", "8"].map(Some));
    for path in ["a.b[3]", "a.b[-4]", "a[0]", "a.b.c", "d.e", "d[0]", "n", "a.b[x]", "x"] {
        assert_eq!(get(path), None, "{path}");
    }
}

#[test]
fn changes_match_those_of_a_tree_and_keep_the_index_true() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let mut tree = json!({ "a": any_value(&mut rng, 3), "b": any_value(&mut rng, 2) });
        let mut text =
            if rng.bool() { format!(" {tree:#} ") } else { tree.to_string() }.into_bytes();
        let mut index = index_of(&text);
        for _ in 0..6 {
            let mut document = DocumentMut::new(&mut text, &mut index);
            let mut any_keys = || [(); 2].map(|()| rng.char('a'..='c').to_string());
            let [outer, inner] = any_keys();
            let [first, second] = any_keys();
            let path = FieldPath::new(&format!("{outer}.{inner}"));
            if rng.bool() {
                let value = json!([rng.u8(..), { "k": "v" }]);
                let can_be_set = tree[&outer].is_object() || tree[&outer].is_null();
                assert_eq!(document.set(&path, value.to_string().as_bytes()).is_ok(), can_be_set);
                if can_be_set {
                    tree[&outer][&inner] = value;
                }
            } else {
                let paths = [path, FieldPath::new(&first), FieldPath::new(&second)];
                let found = paths.map(|path| document.read().find(&path));
                document.remove(&mut found.into_iter().flatten().collect::<Vec<_>>());
                tree.get_mut(&outer).and_then(Value::as_object_mut).map(|it| it.remove(&inner));
                tree.as_object_mut().unwrap().retain(|key, _| ![&first, &second].contains(&key));
            }
            let as_read = |text: &[u8]| serde_json::from_slice::<Value>(text).unwrap();
            assert_eq!(as_read(&text), as_read(tree.to_string().as_bytes()));
            assert_eq!(index.nodes, index_of(&text).nodes);
        }
    }
}

#[test]
fn quoted_text_reads_back() {
    let text = "a \"long\" \\ line\n\t\r\u{1}é".as_bytes();
    let mut json = Vec::new();
    push_quoted(&mut json, text);
    assert_eq!(serde_json::from_slice::<String>(&json).unwrap().as_bytes(), text);
    assert_eq!(Document::new(&json, &index_of(&json)).text(0).unwrap(), text);
}

#[test]
fn escapes_are_decoded_as_serde_does_and_half_a_pair_is_replaced() {
    let pieces = r#"a é \" \\ \/ \b \f \n \r \t \u0000 \u00E9 \ud83d\ude42 u0041 0123456789abcdef"#;
    let pieces = Vec::from_iter(pieces.split(' ').map(|piece| (piece, piece)));
    let halves = [(r"\ud83d.", r"\ufffd."), (r"\ude42", r"\ufffd"), (r"\ud83d\u0041", r"\ufffdA")];
    let pieces = [&pieces[..], &halves].concat();
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..3000 {
        let chosen = (0..rng.usize(..30)).map(|_| pieces[rng.usize(..pieces.len())]);
        let (written, meant): (String, String) = chosen.unzip();
        let expected: String = serde_json::from_str(&format!("\"{meant}\"")).unwrap();
        let line = format!("{{\"{written}\":\t\"{written}\"}}").into_bytes();
        let index = index_of(&line);
        let json = Document::new(&line, &index);
        assert_eq!([json.key(1), json.text(1).unwrap()], [expected.as_bytes(); 2], "{written}");
    }
}

#[test]
fn keys_of_any_length_are_told_apart_wherever_they_stand() {
    let keys =
        Vec::from_iter((0..70).flat_map(|len| ["a", "b", "\0"].map(|end| "a".repeat(len) + end)));
    let mut map = KeyMap::default();
    keys.iter().step_by(2).enumerate().for_each(|(number, key)| map.insert(key.as_bytes(), number));
    for (at, key) in keys.iter().enumerate() {
        for value in ["0", "\"a value of more than sixteen bytes\""] {
            let line = format!("{{{}:{value}}}", json!(key)).into_bytes();
            let found = map.get_member(Document::new(&line, &index_of(&line)), 1);
            assert_eq!(found, (at % 2 == 0).then_some(at / 2), "{key:?}");
        }
    }
}

#[test]
fn a_set_of_paths_is_found_in_one_walk() {
    let paths = PathSet::new(["a.b", "log.level", "n", "a", "none", "é"]);
    let mut index = Index::default();
    let mut pick = |line: &str| {
        index.read_anew(line.as_bytes()).map_err(|why| why.reason)?;
        let json = Document::new(line.as_bytes(), &index);
        let mut nodes = [None; 6];
        json.find_each(&paths, &mut nodes);
        let text = |node| String::from_utf8(json.text(node).unwrap().into_owned()).unwrap();
        Ok(nodes.map(|node| node.map_or("-".into(), text)).join("|"))
    };
    let line = r#" {"a": {"b": "x\ty"}, "log.level": 3, "n": 1.50, "\u00e9": true}"#;
    assert_eq!(pick(line).unwrap(), "x\ty|3|1.50|{\"b\": \"x\\ty\"}|-|true");
    assert_eq!(pick(r#"{"n":1,"a":2}"#).unwrap(), "-|-|1|2|-|-");
    assert_eq!(pick(&line.replace("x\\t", "")).unwrap(), "y|3|1.50|{\"b\": \"y\"}|-|true");
    for line in [r#"{"a": 1} x"#, r#"{"a": "#, "{'a': 1}", &"[".repeat(100_000)] {
        assert_eq!(pick(line), Err("not_json"));
    }
}

#[test]
fn a_line_is_read_the_same_whatever_came_before_it() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut index = Index::default();
    for _ in 0..10_000 {
        let tree = any_value(&mut rng, 3);
        let mut text =
            if rng.bool() { format!("{tree}") } else { format!("{tree:#}") }.into_bytes();
        if rng.bool() {
            let at = rng.usize(..=text.len());
            let other = if rng.bool() { rng.choice(*b"{}[]\",:\\ \0\t\xff-.e0a") } else { None };
            text.splice(at..text.len().min(at + rng.usize(..2)), other);
        }
        let is_json =
            str::from_utf8(&text).is_ok_and(|it| serde_json::from_str::<IgnoredAny>(it).is_ok());
        let mut fresh = Index::default();
        let shown = String::from_utf8_lossy(&text);
        let verdicts = [index.read_anew(&text).is_ok(), fresh.read(&text).is_ok()];
        assert_eq!(verdicts, [is_json; 2], "{shown}");
        assert_eq!(index.nodes, fresh.nodes, "{shown}");
    }
}

#[test]
fn a_repeated_key_hides_what_is_within_its_earlier_values() {
    let text = br#"{"a":{"b":1},"\u0061":{"c":2}}"#;
    let index = index_of(text);
    let json = Document::new(text, &index);
    assert_eq!(json.get(&FieldPath::new("a.b")), None);
    assert_eq!(json.get(&FieldPath::new("a.c")), Some(&b"2"[..]));
    let mut all = Vec::new();
    json.find_all(&FieldPath::new("a.b"), &mut |node| all.push(json.json(node)));
    assert_eq!(all, [b"1"], "a hidden value must still be found for removal");
}

/// Writes JSON whose keys repeat, and have dots, brackets and escapes.
fn awkward_json(rng: &mut fastrand::Rng, depth: u32) -> String {
    const KEYS: [&str; 9] = ["a", "a", "b", r"\u0061", "a.b", "b.a", "a.b.a", "a[0]", ""];
    let count = 0..rng.usize(..5);
    match rng.u8(if depth == 0 { 0..1 } else { 0..6 }) {
        0 => rng.u32(..).to_string(),
        1 => format!("[{}]", Vec::from_iter(count.map(|_| awkward_json(rng, depth - 1))).join(",")),
        _ => {
            let member =
                |_| format!(r#""{}":{}"#, rng.choice(KEYS).unwrap(), awkward_json(rng, depth - 1));
            format!("{{{}}}", Vec::from_iter(count.map(member)).join(", "))
        }
    }
}

/// Lists each value within a tree under the path that spells the way to it.
fn spell_paths<'v>(value: &'v Value, path: Option<&str>, out: &mut Vec<(String, &'v Value)>) {
    let mut children = Vec::new();
    for (key, child) in value.as_object().into_iter().flatten() {
        children.push((path.map_or(key.clone(), |path| format!("{path}.{key}")), child));
    }
    let items = value.as_array().map_or(&[][..], Vec::as_slice);
    for (at, item) in items.iter().enumerate() {
        for position in [at as isize, at as isize - items.len() as isize] {
            children.push((format!("{}[{position}]", path.unwrap_or_default()), item));
        }
    }
    for (path, child) in children {
        spell_paths(child, Some(&path), out);
        out.push((path, child));
    }
}

#[test]
fn a_path_finds_what_it_spells_in_serdes_tree() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut hits = 0;
    for _ in 0..4000 {
        let text = awkward_json(&mut rng, 4);
        let tree: Value = serde_json::from_str(&text).unwrap();
        let mut spelled = Vec::new();
        spell_paths(&tree, None, &mut spelled);
        let paths = [(); 12].map(|()| {
            let mut path = rng.choice(["a", "b", "[0]"]).unwrap().to_owned();
            for _ in 0..rng.usize(..4) {
                path += rng.choice([".a", ".a", ".b", ".b", "[0]", "[-1]", "."]).unwrap();
            }
            path
        });
        let index = index_of(text.as_bytes());
        let json = Document::new(text.as_bytes(), &index);
        let mut nodes = [None; 12];
        json.find_each(&PathSet::new(paths.iter().map(String::as_str)), &mut nodes);
        for (path, node) in paths.iter().zip(nodes) {
            assert_eq!(json.find(&FieldPath::new(path)), node, "{path} in {text}");
            assert_eq!(json.find_all(&FieldPath::new(path), &mut drop), node, "{path} in {text}");
            let mut expected = spelled.iter().filter(|(spelling, _)| spelling == path);
            let Some(node) = node else {
                assert_eq!(expected.next(), None, "{path} in {text}");
                continue;
            };
            let found: Value = serde_json::from_slice(json.json(node)).unwrap();
            assert!(expected.any(|(_, value)| **value == found), "{path} in {text}");
            hits += 1;
        }
    }
    assert!(hits > 3000, "only {hits} paths led to a value");
}
