//! Searches a body for what is to be hidden, and writes the body again without it.

use std::ops::Range;

use super::columns::ColumnPlan;
use super::escapes::Escaping;
use super::keys::Keys;
use super::pairs::{is_name_label, is_value_label};
use super::rules::{Redact, StandIn};
use super::search::{FoundBy, Match, Piece, Search, Wanted};
use super::value::{NAME_BYTES_MAX, is_in_name};
use crate::fields::Rejection;
use crate::fields::document::{Document, Index, NodeId};
use crate::fields::pattern::Budget;

/// The length of the shortest list of numbers that is also searched as the bytes of a text.
const BYTE_LIST_ITEMS_MIN: usize = 6;

/// The buffers of a `Redact`, which are reused from one line to the next.
pub struct Hider<'r> {
    pub rules: &'r Redact,
    pub search: Search<'r>,
    /// The JSON values and columns that need quotes once something in them is replaced.
    pub to_quote: Vec<Range<usize>>,
    pub column_spans: Vec<Range<usize>>,
    /// The JSON lists that hold the bytes of a text with a match, each with the new list.
    byte_lists: Vec<(Range<usize>, Vec<u8>)>,
    list_bytes: Vec<u8>,
    excepted: Vec<NodeId>,
    /// The nodes that `fields` names.
    named: Vec<NodeId>,
    /// The keys that lead to the current node, as `Keys::extend_path` writes them.
    path: Vec<u8>,
    /// The objects and lists around the current node, from the outermost inwards.
    parents: Vec<Parent>,
}

/// An object or a list that the search is within.
struct Parent {
    node: NodeId,
    /// The offset of its end in the line.
    end: usize,
    path_len: usize,
    is_list: bool,
    /// In a list, the item after the last that was a key's name, as in `["password", "x"]`.
    named_item: Option<NodeId>,
    /// Whether an object has a key's name as its `name`, once that has been looked up.
    is_named: Option<bool>,
}

impl<'r> Hider<'r> {
    pub fn new(rules: &'r Redact) -> Self {
        Self {
            rules,
            search: Search::new(rules),
            to_quote: Vec::new(),
            column_spans: Vec::new(),
            byte_lists: Vec::new(),
            list_bytes: Vec::new(),
            excepted: Vec::new(),
            named: Vec::new(),
            path: Vec::new(),
            parents: Vec::new(),
        }
    }

    fn clear(&mut self) {
        self.search.matches.clear();
        self.to_quote.clear();
        self.byte_lists.clear();
    }

    /// Returns whether the last search has found anything to hide.
    pub fn has_found(&self) -> bool {
        !(self.search.matches.is_empty() && self.byte_lists.is_empty())
    }

    /// Searches an event's body. `index` must be empty, or have read `line`. Fails if `fields` is
    /// set and the body is not JSON.
    #[inline]
    pub fn search_body(
        &mut self,
        line: &[u8],
        index: &mut Index,
        columns: Option<&ColumnPlan>,
    ) -> Result<(), Rejection> {
        if !self.rules.fields.is_empty() {
            index.read(line)?;
        }
        // A step may have made a JSON object of a line of CSV.
        let is_row = columns.is_some()
            && self.rules.fields.is_empty()
            && !(self.rules.columns.is_empty()
                && line.starts_with(b"{")
                && index.read(line).is_ok());
        match columns {
            Some(plan) if is_row => {
                self.clear();
                self.search_columns(line, plan, self.may_have_keys(line));
                let budget = Budget::for_line(line);
                let wanted = Wanted { kinds: true, keys: false, patterns: Some(&budget) };
                self.search.run(&Piece::whole(line), wanted);
            }
            _ => self.search_text(line, index),
        }
        Ok(())
    }

    /// Searches a text that may be JSON. `index` must be empty, or have read `line`.
    #[inline]
    pub fn search_text(&mut self, line: &[u8], index: &mut Index) {
        self.clear();
        let rules = self.rules;
        let keys = self.may_have_keys(line);
        let has_only_keys =
            rules.kinds.is_empty() && rules.patterns.is_empty() && rules.fields.is_empty();
        // A line with `[` is searched anyway, since a list of numbers may be the bytes of a key.
        if has_only_keys && !keys && memchr::memchr(b'[', line).is_none() {
            return;
        }
        let budget = Budget::for_line(line);
        let wanted = Wanted { kinds: true, keys, patterns: Some(&budget) };
        let may_be_json =
            matches!(line.trim_ascii(), [b'{', .., b'}'] | [b'[', .., b']'] | [b'"', .., b'"']);
        if may_be_json && index.read(line).is_ok() {
            self.search_json(line, Document::new(line, index), wanted);
        } else {
            self.search.run(&Piece::whole(line), wanted);
        }
    }

    #[inline]
    fn may_have_keys(&self, line: &[u8]) -> bool {
        self.rules.keys.as_ref().is_some_and(|keys| keys.may_be_in(line))
    }

    fn search_json(&mut self, line: &[u8], json: Document<'_, '_>, wanted: Wanted<'_>) {
        let rules = self.rules;
        for (nodes, paths) in
            [(&mut self.excepted, &rules.except), (&mut self.named, &rules.fields)]
        {
            nodes.clear();
            for path in paths {
                json.find_all(path, &mut |node| nodes.push(node));
            }
            nodes.sort_unstable();
        }
        self.parents.clear();
        // An excepted value is not searched, but what `fields` names within it is still hidden.
        let mut excepted_until = 0;
        let mut node = 0;
        while node < json.node_count() {
            if node >= excepted_until && self.excepted.binary_search(&node).is_ok() {
                excepted_until = json.after(node);
            }
            let is_searched = node >= excepted_until;
            let key_span = json.key_span(node);
            let key = &line[key_span.clone()];
            if is_searched {
                let container = Some(Escaping::Backslash);
                let piece = Piece { line, span: key_span, container, key: b"" };
                // A form that was posted as JSON has its whole text as a key.
                let keys = wanted.keys && key.iter().any(|byte| b"=:".contains(byte));
                self.search.run(&piece, Wanted { kinds: true, keys, patterns: None });
            }
            let span = json.span(node);
            let first = line[span.start];
            let is_string = first == b'"';
            let text = if is_string { span.start + 1..span.end - 1 } else { span };
            let container = is_string.then_some(Escaping::Backslash);
            let count = self.search.matches.len();
            let mut is_done = true;
            if self.named.binary_search(&node).is_ok() && first != b'n' {
                self.search.matches.push(Match::new(text.clone(), FoundBy::Position(container)));
            } else if !is_searched || first == b'n' {
                is_done = false;
            } else if wanted.keys && self.is_secret(json, node) {
                self.search.matches.push(Match::new(text.clone(), FoundBy::Search));
            } else if first == b'[' {
                is_done = self.search_byte_list(json, node);
            } else {
                is_done = false;
                if !matches!(first, b'{' | b't' | b'f') {
                    self.search.run(&Piece { line, span: text.clone(), container, key }, wanted);
                }
            }
            if !is_string && self.search.matches.len() > count {
                self.to_quote.push(text);
            }
            node = if is_done { json.after(node) } else { node + 1 };
        }
    }

    /// Returns whether an entry of `keys` matches a node. The nodes must come in order.
    #[inline]
    fn is_secret(&mut self, json: Document<'_, '_>, node: NodeId) -> bool {
        let Some(keys) = &self.rules.keys else { return false };
        let span = json.span(node);
        while self.parents.pop_if(|parent| parent.end <= span.start).is_some() {}
        let mut is_secret = false;
        self.path.truncate(self.parents.last().map_or(0, |parent| parent.path_len));
        if let Some(parent) = self.parents.last_mut() {
            let path = &mut self.path;
            if parent.is_list {
                is_secret = parent.named_item == Some(node);
                if holds_listed_name(keys, path, json, node) {
                    parent.named_item = Some(json.after(node));
                }
            } else {
                let key = json.key(node);
                // As in `{"name": "password", "value": "x"}`, in any order.
                if is_value_label(&key) {
                    let mut members = json.children(parent.node);
                    is_secret = *parent.is_named.get_or_insert_with(|| {
                        members.any(|member| {
                            is_name_label(&json.key(member))
                                && holds_listed_name(keys, path, json, member)
                        })
                    });
                }
                is_secret |= !key.is_empty() && keys.extend_path(path, &key);
            }
        }
        let is_list = json.is_array(node);
        if is_list || json.is_object(node) {
            let path_len = self.path.len();
            let end = span.end;
            let parent = Parent { node, end, path_len, is_list, named_item: None, is_named: None };
            self.parents.push(parent);
        }
        is_secret
    }

    /// Searches a list of numbers as the bytes of a text, which is how the journal gives a value
    /// that is not UTF-8. Returns whether the text has anything to hide.
    fn search_byte_list(&mut self, json: Document<'_, '_>, list: NodeId) -> bool {
        self.list_bytes.clear();
        for item in json.children(list) {
            let digits = json.json(item);
            if digits.len() > 3 {
                return false;
            }
            let Some(byte) = str::from_utf8(digits).ok().and_then(|text| text.parse().ok()) else {
                return false;
            };
            self.list_bytes.push(byte);
        }
        let text = &self.list_bytes;
        if text.len() < BYTE_LIST_ITEMS_MIN {
            return false;
        }
        let matches_in_line = std::mem::take(&mut self.search.matches);
        let budget = Budget::for_line(text);
        let wanted = Wanted { kinds: true, keys: true, patterns: Some(&budget) };
        self.search.run(&Piece::whole(text), wanted);
        let has_found = !self.search.matches.is_empty();
        if has_found {
            let mut hidden = Vec::new();
            write_matches(self.rules, &mut self.search, text, &[], &mut hidden);
            let new_list = serde_json::to_vec(&hidden).expect("numbers can be written to memory");
            self.byte_lists.push((json.span(list), new_list));
        }
        self.search.matches = matches_in_line;
        has_found
    }

    /// Writes the line that was last searched, with its matches replaced.
    pub fn write(&mut self, line: &[u8], out: &mut Vec<u8>) {
        let quotes = self.to_quote.iter().flat_map(|span| [span.start, span.end]);
        let mut splices: Vec<Splice<'_>> = quotes.map(|at| (at..at, &b"\""[..])).collect();
        splices.extend(self.byte_lists.iter().map(|(span, list)| (span.clone(), &list[..])));
        splices.sort_by_key(|(span, _)| span.start);
        write_matches(self.rules, &mut self.search, line, &splices, out);
    }
}

/// Returns whether a node is a string that holds only a name which an entry of `keys` matches.
/// `path` leads to the node's parent, and is left as it was.
#[inline]
fn holds_listed_name(
    keys: &Keys,
    path: &mut Vec<u8>,
    json: Document<'_, '_>,
    node: NodeId,
) -> bool {
    if !json.is_string(node) {
        return false;
    }
    let Some(name) = json.plain_text(node) else { return false };
    // A name in an object may have spaces. In a list, such a text is more likely a sentence.
    let is_member = !json.key_span(node).is_empty();
    if !is_member && (name.len() > NAME_BYTES_MAX || !name.iter().all(|byte| is_in_name(*byte))) {
        return false;
    }
    let path_len = path.len();
    let is_listed = keys.extend_path(path, name);
    path.truncate(path_len);
    is_listed
}

/// A span of a line, with the bytes that take its place.
type Splice<'a> = (Range<usize>, &'a [u8]);

/// Writes a line with a stand-in for each match, and with the `splices` between the matches.
fn write_matches(
    rules: &Redact,
    search: &mut Search<'_>,
    line: &[u8],
    splices: &[Splice<'_>],
    out: &mut Vec<u8>,
) {
    search.merge();
    let matches = std::mem::take(&mut search.matches);
    let mut splices = splices.iter().peekable();
    let mut copy = |out: &mut Vec<u8>, Range { mut start, end }: Range<usize>| {
        while let Some((span, bytes)) = splices.next_if(|(span, _)| span.end <= end) {
            // A pattern's match can reach over the edge of a column.
            if span.start >= start {
                out.extend_from_slice(&line[start..span.start]);
                out.extend_from_slice(bytes);
                start = span.end;
            }
        }
        out.extend_from_slice(&line[start..end]);
    };
    let mut copied = 0;
    for Match { span, found_by, quote } in &matches {
        copy(out, copied..span.start);
        out.extend_from_slice(&line[quote.clone()]);
        let mut written = &line[span.clone()];
        let with_spaces: Vec<u8>;
        if matches!((found_by, &rules.stand_in), (FoundBy::Query, StandIn::Hash(_)))
            && written.contains(&b'+')
        {
            with_spaces =
                written.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
            written = &with_spaces;
        }
        rules.stand_in.write(search.decoded(written, *found_by), *found_by, out);
        out.extend_from_slice(&line[quote.clone()]);
        copied = span.end;
    }
    copy(out, copied..line.len());
    search.matches = matches;
}
