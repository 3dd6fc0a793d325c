//! Works out how much of a rejected event an accepted event would have shown.
//!
//! A copy of the event, its *shadow*, goes on through the rest of the chain. A step is *due* if its
//! condition would hold for an accepted event. When a step fails on the shadow, or it is unclear
//! whether the step is due, the shadow's [`Form`] gets worse. A step that hides needs a certain form
//! to find its values, and if the shadow lacks that form, the body is withheld.

use super::Pass;
use super::editor::{Change, Draft, Edit, View};
use super::effect::{Effect, Hiding, MASK_MISSED, NameTest, Trust};
use super::original::Original;
use crate::event::{Event, Fact, HeaderBuf};
use crate::fields::document::Index;
use crate::fields::{BAD_OTLP_RECORD, CSV_COLUMNS, MISSING_FIELD, MISSING_HEADER};

/// The reasons that find fault with one value, and not with the form of the line.
const FAULTS_OF_A_VALUE: &[&str] = &[
    MISSING_FIELD,
    MISSING_HEADER,
    MASK_MISSED,
    "bad_time",
    "implausible_year",
    "bad_number",
    "bad_ip",
    "bad_geoip_record",
];

/// How far a shadow's body is from what the next step expects.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Intact,
    /// The line is malformed, such as one that is cut short.
    Broken,
    /// The body has missed a step that rewrites it, such as a parser.
    Unknown,
    /// The body is not text that a step can search, though a person may make it out.
    Unreadable,
}

pub struct Shadow {
    event: Original,
    /// The position of the first step that the event has not passed.
    first_step: usize,
    form: Form,
    /// Whether the event was rejected for a field or a header that is absent.
    lacks_a_value: bool,
    /// The positions of the steps that have not done their whole work on the shadow.
    missed: Vec<usize>,
    /// The body as the last step that hides has left it, or `None` if it is withheld.
    shown_body: Option<Vec<u8>>,
}

/// Takes each shadow through the steps that its event has not passed, up to the last that hides.
pub fn run(shadows: &mut [Shadow], effects: &[Effect], now_ms: i64) {
    let Some(last) = effects.iter().rposition(Effect::hides_anything) else { return };
    shadows.iter_mut().for_each(|shadow| shadow.distrust_passed_patterns(effects));
    let mut pass = Pass { now_ms, ..Pass::default() };
    for (position, effect) in effects[..=last].iter().enumerate() {
        let fallbacks = effect.fallbacks.iter().map(|editor| editor.begin());
        let mut changes: Vec<_> =
            effect.editor.iter().map(|editor| editor.begin()).chain(fallbacks).collect();
        for shadow in shadows.iter_mut().filter(|shadow| shadow.first_step <= position) {
            shadow.take_step(effects, position, &mut changes, &mut pass);
        }
    }
}

impl Shadow {
    /// `step` is the position of the step that has rejected the event, if a step of this chain has.
    /// Otherwise the shadow starts at `chain_start`.
    pub fn new(
        rejected: &Event<'_>,
        original: &Original,
        step: Option<usize>,
        chain_start: usize,
    ) -> Self {
        // An event that an earlier agent or chain has rejected has skipped the rest of that chain.
        let has_missed_another_chain = step.is_none()
            && (rejected.fact(Fact::Upstream).is_some() || rejected.fact(Fact::Stage).is_some());
        let form = if rejected.fact(Fact::Encoding).is_some() || original.body.contains(&0) {
            Form::Unreadable
        } else if has_missed_another_chain {
            Form::Unknown
        } else {
            form_after(rejected.rejected.unwrap_or_default())
        };
        Self {
            event: original.clone(),
            first_step: step.unwrap_or(chain_start),
            form,
            lacks_a_value: matches!(rejected.rejected, Some(MISSING_FIELD | MISSING_HEADER)),
            missed: Vec::new(),
            shown_body: Some(original.body.clone()),
        }
    }

    /// Returns the body to show, or `None` if it is withheld.
    pub fn body(&self) -> Option<&[u8]> {
        self.shown_body.as_deref()
    }

    /// Returns what to show of a header whose true value is `original`.
    pub fn header(&self, name: &str, original: &[u8]) -> Option<&[u8]> {
        let value = self.event.event().header(name)?;
        // A new value may have been copied from the body that is withheld.
        (self.shown_body.is_some() || (value == original)).then_some(value)
    }

    /// Returns whether the value that the event lacks may have been cut off its line. Only JSON
    /// shows that it is whole, and not if one of the `earlier` steps, such as a parser, has made it.
    fn may_be_cut(&self, earlier: &[Effect]) -> bool {
        // Only a script or a plugin has no editor.
        let may_parse = |effect: &Effect| {
            effect.rewrites_body && (effect.hiding == Hiding::Nothing || effect.editor.is_none())
        };
        let is_json = || Index::default().read(&self.event.body).is_ok();
        self.lacks_a_value && (earlier.iter().any(may_parse) || !is_json())
    }

    /// Withholds a broken line that has been through a pattern mask. The pattern may have missed a
    /// value that is cut short, and only the rejection has shown that the line is broken.
    fn distrust_passed_patterns(&mut self, effects: &[Effect]) {
        let passed = &effects[..self.first_step.min(effects.len())];
        let may_be_cut = self.may_be_cut(passed);
        let is_broken = self.form != Form::Intact;
        let may_have_missed = |effect: &Effect| {
            (is_broken && (effect.hiding == Hiding::ByForm))
                || (may_be_cut && effect.uses_pattern())
        };
        let Some(mask) = passed.iter().position(may_have_missed) else { return };
        self.shown_body = None;
        // The mask may have missed the value in a header too, or a later step may have copied it.
        for effect in &passed[mask..] {
            if effect.hides_copied_headers {
                self.event.own.clear();
            }
            remove_headers(&mut self.event.own, &effect.sets_header);
        }
    }

    /// Takes the shadow through the step at `position`. `changes` has the step's editor, followed by
    /// its fallbacks.
    fn take_step(
        &mut self,
        effects: &[Effect],
        position: usize,
        changes: &mut [Change<'_>],
        pass: &mut Pass,
    ) {
        let effect = &effects[position];
        let is_due = self.is_due(effects, effect);
        if is_due == Some(false) {
            return;
        }
        // A step that may not be due is run only if it hides something in the body.
        let hides_in_body = effect.hiding != Hiding::Nothing;
        if !self.can_hide(effect.hiding) || (is_due.is_none() && !hides_in_body) {
            return self.miss(effect, position);
        }
        if effect.uses_pattern() && self.may_be_cut(&effects[..position]) {
            return self.miss(effect, position);
        }
        let body_before = self.event.body.clone();
        let Some(attempt) = changes.iter_mut().position(|change| self.change(change, pass)) else {
            return self.miss(effect, position);
        };
        // The fault for which the event is rejected may be why a pattern has found nothing.
        if (effect.hiding == Hiding::ByForm) && (self.event.body == body_before) {
            return self.miss(effect, position);
        }
        if is_due.is_none() || (attempt > 0) {
            self.missed.push(position);
        }
        if is_due.is_none() && effect.rewrites_body && (self.event.body != body_before) {
            self.form = self.form.max(Form::Unknown);
        }
        if hides_in_body && let Some(shown) = &mut self.shown_body {
            shown.clone_from(&self.event.body);
        }
    }

    /// Returns whether the step's condition would hold for an accepted event, if that is known.
    fn is_due(&self, effects: &[Effect], effect: &Effect) -> Option<bool> {
        let Some(condition) = &effect.condition else { return Some(true) };
        let header =
            |name: &str| !self.missed.iter().any(|&step| (effects[step].sets_header)(name));
        let trust = Trust { body: self.form == Form::Intact, header: &header };
        condition(&mut View { event: self.event.event(), index: &mut Index::default() }, &trust)
    }

    fn can_hide(&self, hiding: Hiding) -> bool {
        let worst_form = match hiding {
            Hiding::Nothing => Form::Unreadable,
            Hiding::ByLooks => Form::Unknown,
            // In a CSV line a name only stands for a position, which a broken line may have shifted.
            Hiding::ByName if self.event.event().header(CSV_COLUMNS).is_none() => Form::Broken,
            Hiding::ByName | Hiding::ByPosition | Hiding::ByForm => Form::Intact,
        };
        self.form <= worst_form
    }

    /// Applies an editor's change, and returns whether it has succeeded. An event that the editor
    /// would drop goes on, because a mended chain may keep it.
    fn change(&mut self, change: &mut Change<'_>, pass: &mut Pass) -> bool {
        let event = self.event.event();
        let mut draft = Draft::default();
        let mut edit = Edit::default();
        if let Err(why) = change(&mut draft.view(event), &mut edit, pass) {
            self.form = self.form.max(form_after(why.reason));
            return false;
        }
        let mut common = self.event.common.clone();
        edit.removed().for_each(|name| common.remove(name));
        draft.accept(&event, &mut edit);
        let Event { body, own, .. } = draft.view(event).event;
        self.event = Original { common, own: own.into(), body: body.to_vec() };
        true
    }

    /// Passes over a step, and withholds all that the step might have hidden.
    fn miss(&mut self, effect: &Effect, position: usize) {
        self.missed.push(position);
        if effect.rewrites_body {
            self.form = self.form.max(Form::Unknown);
        }
        if effect.hiding != Hiding::Nothing {
            self.shown_body = None;
        }
        if effect.hides_copied_headers {
            self.event.own.clear();
        }
        let Some(is_hidden) = &effect.hides_header else { return };
        remove_headers(&mut self.event.common, is_hidden);
        remove_headers(&mut self.event.own, is_hidden);
    }
}

fn remove_headers(headers: &mut HeaderBuf, is_hidden: &NameTest) {
    let all = std::mem::take(headers);
    let kept = all.view().iter().filter(|(name, _)| !is_hidden(name));
    kept.for_each(|(name, value)| headers.push_new(name, value));
}

fn form_after(reason: &str) -> Form {
    match reason {
        // The body is still in OTLP's own encoding, where no step's names or paths find a value.
        BAD_OTLP_RECORD => Form::Unreadable,
        _ if FAULTS_OF_A_VALUE.contains(&reason) => Form::Intact,
        _ => Form::Broken,
    }
}
