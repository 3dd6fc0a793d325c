//! Tallies the values that each key has had, and proposes a schema from the tallies.
//!
//! A key gets the type that holds most of its values. An object with very many keys, or with keys
//! that seldom come twice, is keyed by data, and only its common keys get a column.

use foldhash::HashMap;

use super::names::{is_usable_name, looks_like_data};
use super::scalar::{Origin, Scalar};
use super::schema::{DEPTH_MAX, Field, FieldType, InferredSchema, Limits};
use crate::fields::document::{Document, NodeId};
use crate::fields::name_letters;

/// The most tallies. With their keys they take up to about 20 MiB.
const TALLIES_MAX: usize = 30_000;
/// After this many new keys, with or without room for their tallies, rare keys are forgotten.
const PRUNE_EVERY: usize = 10_000;
/// An object with more distinct keys than this is *crowded*: its keys are taken for data.
const KEYS_MAX: usize = 100;
/// The same limit for the line itself, which is higher because one log holds many kinds of event.
const LINE_KEYS_MAX: usize = 1000;
/// One in this many of the lines that fit the schema is tallied, and stands for them all.
const SAMPLE_EVERY: u64 = 128;

#[derive(Default)]
pub struct Observations {
    root: Tally,
    budget: Budget,
    fitting_lines: u64,
    unfitting_lines: u64,
}

#[derive(Default)]
struct Budget {
    tallies: usize,
    /// The number of new keys since the last pruning, including those that found no room.
    wanted: usize,
}

/// The counts of the values of one key, or of the items of its lists.
#[derive(Default)]
struct Tally {
    /// The number of values of any type, with nulls.
    values: u64,
    /// The number of objects that the parent had counted before this key first came.
    first_seen: u64,
    /// For each of `Scalar::ALL`, the number of values that count towards that type.
    scalars: [u64; Scalar::ALL.len()],
    lists: u64,
    objects: u64,
    element: Option<Box<Tally>>,
    /// The keys of the objects, in the order in which they first came.
    members: Vec<Member>,
    /// The index of each member, by its `id`.
    by_id: HashMap<Box<[u8]>, usize>,
    /// Whether keys have been forgotten because there were too many.
    is_pruned: bool,
}

struct Member {
    /// What the member is looked up by: a key of JSON, or the letters of a name in a header row.
    id: Box<[u8]>,
    key: String,
    tally: Tally,
}

/// One walk over a line of JSON.
struct Walk<'a> {
    json: Document<'a, 'a>,
    null_values: &'a [String],
    weight: u64,
    budget: &'a mut Budget,
}

/// Which keys a proposal has.
#[derive(Clone, Copy, PartialEq)]
enum Keys {
    All,
    Common,
}

impl Observations {
    /// Counts a line, and returns the weight with which to tally it, or `None` to pass it over. A
    /// line that fits the schema can only confirm it, so a sample of such lines is enough.
    #[inline]
    pub fn weigh_line(&mut self, fits: bool) -> Option<u64> {
        if !fits {
            self.unfitting_lines += 1;
            return Some(1);
        }
        self.fitting_lines += 1;
        self.fitting_lines.is_multiple_of(SAMPLE_EVERY).then_some(SAMPLE_EVERY)
    }

    /// Counts a line that fits the schema, unless it would be tallied. Returns whether it did.
    #[inline]
    pub fn pass_over_fitting_line(&mut self) -> bool {
        let is_passed_over = !(self.fitting_lines + 1).is_multiple_of(SAMPLE_EVERY);
        self.fitting_lines += u64::from(is_passed_over);
        is_passed_over
    }

    /// Returns how many lines have had a value that no column held.
    pub fn unfitting_lines(&self) -> u64 {
        self.unfitting_lines
    }

    /// Tallies a JSON object, except for the nodes that listed columns have `taken`.
    pub fn add_json(
        &mut self,
        json: Document<'_, '_>,
        taken: &[Option<NodeId>],
        null_values: &[String],
        weight: u64,
    ) {
        let mut walk = Walk { json, null_values, weight, budget: &mut self.budget };
        walk.visit(&mut self.root, 0, taken, 0);
        self.prune_if_due();
    }

    /// Tallies a row of CSV. `fields` has each name with its text, or with `None` for a null. Names
    /// that differ only in letter case and word breaks count as one.
    pub fn add_csv<'a>(
        &mut self,
        fields: impl Iterator<Item = (&'a str, Option<&'a [u8]>)>,
        origin: Origin,
        weight: u64,
    ) {
        for (name, text) in fields.filter(|(name, _)| is_usable_name(name)) {
            let id = name_letters(name);
            if let Some(tally) = self.root.member(id.as_bytes(), name, &mut self.budget) {
                tally.values += weight;
                text.inspect(|text| tally.add_scalar(text, origin, weight));
            }
        }
        self.root.objects += weight;
        self.prune_if_due();
    }

    /// Returns `agreed` with the fields that the tallies call for.
    pub fn propose(&self, agreed: &InferredSchema, limits: &Limits) -> InferredSchema {
        let wanted = |keys| InferredSchema { columns: self.root.fields(&agreed.columns, keys, 0) };
        let all = wanted(Keys::All);
        let proposal = agreed.extended(&all, limits);
        if proposal.leaves() < limits.leaves_max {
            return proposal;
        }
        // Room is short, so the common keys go first.
        agreed.extended(&wanted(Keys::Common), limits).extended(&all, limits)
    }

    fn prune_if_due(&mut self) {
        if self.budget.wanted >= PRUNE_EVERY {
            self.budget = Budget { tallies: self.root.prune(LINE_KEYS_MAX), wanted: 0 };
        }
    }
}

impl Budget {
    /// Returns whether another tally may be made, and counts it if so.
    fn take_one(&mut self) -> bool {
        self.wanted += 1;
        let has_room = self.tallies < TALLIES_MAX;
        self.tallies += usize::from(has_room);
        has_room
    }
}

impl Walk<'_> {
    fn visit(&mut self, tally: &mut Tally, node: NodeId, taken: &[Option<NodeId>], depth: usize) {
        let json = self.json;
        tally.values += self.weight;
        if json.is_object(node) {
            for child in json.children(node) {
                if depth > DEPTH_MAX || taken.contains(&Some(child)) {
                    continue;
                }
                let key = json.key(child);
                let Ok(name) = str::from_utf8(&key) else { continue };
                let is_name = tally.by_id.contains_key(&*key)
                    || (is_usable_name(name) && !looks_like_data(name));
                if is_name && let Some(member) = tally.member(&key, name, self.budget) {
                    self.visit(member, child, taken, depth + 1);
                }
            }
            tally.objects += self.weight;
        } else if json.is_array(node) {
            tally.lists += self.weight;
            if depth <= DEPTH_MAX && (tally.element.is_some() || self.budget.take_one()) {
                let element = tally.element.get_or_insert_default();
                // A list is inferred whole, even if a listed column takes one of its items.
                json.children(node).for_each(|item| self.visit(element, item, &[], depth + 1));
            }
        } else if !json.is_null(node)
            && let Ok(text) = json.text(node)
            && !self.null_values.iter().any(|null| null.as_bytes() == &*text)
        {
            let origin = if json.is_string(node) { Origin::JsonString } else { Origin::JsonBare };
            tally.add_scalar(&text, origin, self.weight);
        }
    }
}

impl Tally {
    fn add_scalar(&mut self, text: &[u8], origin: Origin, weight: u64) {
        for (count, scalar) in self.scalars.iter_mut().zip(Scalar::ALL) {
            *count += weight * u64::from(scalar.is_suggested_by(text, origin));
        }
    }

    /// Returns the tally of a key, or `None` if the key is new and there is no room for it.
    fn member(&mut self, id: &[u8], key: &str, budget: &mut Budget) -> Option<&mut Self> {
        if let Some(&index) = self.by_id.get(id) {
            return Some(&mut self.members[index].tally);
        } else if !budget.take_one() {
            return None;
        }
        self.by_id.insert(id.into(), self.members.len());
        let tally = Self { first_seen: self.objects, ..Self::default() };
        self.members.push(Member { id: id.into(), key: key.to_owned(), tally });
        self.members.last_mut().map(|member| &mut member.tally)
    }

    /// Returns whether a key has been in a tenth of the objects since it first came.
    fn is_recurring(&self, member: &Self) -> bool {
        member.values >= 2 && member.values * 10 >= self.objects - member.first_seen
    }

    /// Returns whether a key has come often enough to be a name, even among keys that are data. It
    /// must be in a tenth of all objects, or for a key that came late, of the objects since then.
    fn is_common(&self, member: &Self) -> bool {
        let is_frequent =
            member.values * 10 >= self.objects && member.values >= self.objects.clamp(2, 20);
        is_frequent || (member.values >= 1000 && self.is_recurring(member))
    }

    /// Forgets the rare keys of crowded objects, and returns the number of tallies that remain.
    fn prune(&mut self, keys_max: usize) -> usize {
        if self.is_pruned || self.members.len() > keys_max {
            self.is_pruned = true;
            let all = std::mem::take(&mut self.members);
            self.members = all.into_iter().filter(|it| self.is_recurring(&it.tally)).collect();
            self.members.shrink_to_fit();
            self.by_id = self.members.iter().map(|it| it.id.clone()).zip(0..).collect();
        }
        let members = self.members.iter_mut().map(|member| &mut member.tally);
        let within = members.chain(self.element.as_deref_mut());
        1 + within.map(|tally| tally.prune(KEYS_MAX)).sum::<usize>()
    }

    /// Returns whether the objects are maps, whose keys are values such as user names. That is so if
    /// they are crowded, or if their keys have come less than twice on average.
    fn is_keyed_by_data(&self, known_fields: usize, depth: usize) -> bool {
        let keys = self.members.len().max(known_fields);
        if depth == 0 {
            return self.is_pruned || keys > LINE_KEYS_MAX;
        }
        let values: u64 = self.members.iter().map(|member| member.tally.values).sum();
        let seldom_repeat =
            self.members.len() >= 10 && self.objects >= 5 && values < 2 * self.members.len() as u64;
        self.is_pruned || keys > KEYS_MAX || seldom_repeat
    }

    /// Returns the fields that the objects call for. `known` are those that are already agreed.
    fn fields(&self, known: &[Field], keys: Keys, depth: usize) -> Vec<Field> {
        let takes_all = keys == Keys::All && !self.is_keyed_by_data(known.len(), depth);
        let known: HashMap<_, _> = known.iter().map(|field| (field.key(), &field.kind)).collect();
        let mut fields = Vec::new();
        for Member { key, tally, .. } in &self.members {
            let known = known.get(key.as_str()).copied();
            if (takes_all || known.is_some() || self.is_common(tally))
                && let Some(kind) = tally.best_type(known, keys, depth + 1)
            {
                fields.push(Field { name: key.clone(), key: None, kind });
            }
        }
        fields
    }

    /// Returns the type that holds most of the values, or `None` if no value has shown a type. If a
    /// type is `known`, returns what can be added to that type.
    fn best_type(&self, known: Option<&FieldType>, keys: Keys, depth: usize) -> Option<FieldType> {
        let as_list = |known: Option<&FieldType>| {
            Some(FieldType::List(self.element.as_ref()?.best_type(known, keys, depth + 1)?.into()))
        };
        let as_struct = |known: &[Field]| {
            let members = self.fields(known, keys, depth);
            if members.is_empty() { None } else { Some(FieldType::Struct(members)) }
        };
        match known {
            Some(FieldType::Scalar(_)) => None,
            Some(FieldType::List(element)) => as_list(Some(element)),
            Some(FieldType::Struct(members)) => as_struct(members),
            None => {
                let scalars = Scalar::ALL.map(|scalar| Some(FieldType::Scalar(scalar)));
                let nested = [(as_list(None), self.lists), (as_struct(&[]), self.objects)];
                let mut best = None;
                let mut most = 0;
                for (kind, count) in scalars.into_iter().zip(self.scalars).chain(nested) {
                    if kind.is_some() && count > most {
                        best = kind;
                        most = count;
                    }
                }
                best
            }
        }
    }
}
