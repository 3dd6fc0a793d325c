//! The keys `when` and `unless`, which give an interceptor only some of the events.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::condition::{Condition, Test, TestOptions};
use crate::event::{Batch, BatchBuilder, Fact};
use crate::fields::document::Index;
use crate::interceptor::chain::editor::{Change, Editor, View};
use crate::interceptor::chain::effect::Effect;
use crate::interceptor::chain::links::{Links, Summary};
use crate::interceptor::chain::pieces::{cut, join};
use crate::interceptor::chain::rewrite::{line_of, reject};
use crate::interceptor::chain::step::checksum_of;
use crate::interceptor::chain::{Interceptor, InterceptorOptions, Pass, Sharing, TryAgain};
use crate::options::{Kind, OneOrMany, Options, Problem, Section, options_as_written};

/// The keys that every interceptor has.
#[derive(Deserialize, JsonSchema)]
pub struct ConditionKeys {
    /// The interceptor takes only the events that pass this test, or all tests in this list.
    when: Option<OneOrMany<TestOptions>>,
    /// The interceptor skips the events that pass this test, or all tests in this list.
    unless: Option<OneOrMany<TestOptions>>,
}

/// The keys `when` and `unless` as they are written, from which the step's id is computed.
#[derive(Deserialize, JsonSchema)]
struct AsWritten {
    when: Option<Value>,
    unless: Option<Value>,
}

options_as_written!(AsWritten);

impl Options for ConditionKeys {
    type Resolved = Option<Condition>;

    fn resolve(self, section: &Section<'_>) -> Result<Self::Resolved, Problem> {
        let tests = |key, list: Option<OneOrMany<TestOptions>>| match list {
            Some(OneOrMany(list)) if list.is_empty() => {
                Err(section.problem(key, "list a test, or leave the key out"))
            }
            list => (list.unwrap_or_default().0.into_iter())
                .map(|test| Test::new(test, section, key))
                .collect::<Result<Vec<_>, _>>(),
        };
        let when = tests("when", self.when)?;
        let unless = tests("unless", self.unless)?;
        if when.is_empty() && unless.is_empty() {
            return Ok(None);
        }
        Ok(Some(Condition { when, unless }))
    }
}

/// Parses an interceptor of one of the `kinds`, and wraps it in its condition if it has one.
pub fn parse(
    section: &mut Section<'_>,
    kinds: &[Kind<dyn InterceptorOptions>],
) -> Result<Box<dyn InterceptorOptions>, Problem> {
    let AsWritten { when, unless } = section.parse_some::<AsWritten>()?;
    let condition = section.take_some::<ConditionKeys>()?;
    let inner = section.parse_kind(kinds)?;
    let Some(condition) = condition else { return Ok(inner) };
    let checksum = checksum_of(serde_json::json!([when, unless]));
    let id = format!("{}-{checksum}", inner.id());
    let stored_id = format!("{}-{checksum}", inner.stored_id());
    Ok(Box::new(Conditional { id, stored_id, condition, inner }))
}

struct Conditional {
    id: String,
    stored_id: String,
    condition: Condition,
    inner: Box<dyn InterceptorOptions>,
}

impl InterceptorOptions for Conditional {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        let condition = self.condition.clone();
        let inner = self.inner.build()?;
        Ok(match inner.to_editor() {
            Some(editor) => Box::new(ForEachEvent { condition, inner: editor.into() }),
            None => Box::new(ForEachRun { condition, inner }),
        })
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn stored_id(&self) -> &str {
        &self.stored_id
    }

    fn summary(&self) -> Summary {
        self.inner.summary()
    }

    fn link(&mut self, links: &Links<'_>) {
        self.inner.link(links);
    }
}

/// An editor with a condition, which is tested for each event.
#[derive(Clone)]
struct ForEachEvent {
    condition: Condition,
    inner: Arc<dyn Editor>,
}

impl Editor for ForEachEvent {
    fn begin(&self) -> Change<'_> {
        let mut change = self.inner.begin();
        Box::new(
            move |view, edit, pass| {
                if self.condition.holds(view)? { change(view, edit, pass) } else { Ok(()) }
            },
        )
    }

    fn effect(&self) -> Effect {
        let mut effect = only_if(&self.condition, self.inner.effect());
        if effect.editor.is_none() {
            effect.editor = Some(self.inner.clone());
        }
        effect
    }

    fn takes_header(&self, name: &str) -> bool {
        self.inner.takes_header(name)
    }
}

/// An interceptor of whole batches with a condition. Each run of chosen events is given to it as a
/// batch of its own.
struct ForEachRun {
    condition: Condition,
    inner: Box<dyn Interceptor>,
}

impl ForEachRun {
    /// Tests each event. Returns the batch, with the events that cannot be tested rejected, and
    /// whether each event is chosen.
    fn choose(&self, batch: &Batch) -> (Batch, Vec<bool>) {
        let mut out = BatchBuilder::with_capacity(batch.data.len());
        let mut index = Index::default();
        let steps = batch.common.view().fact(Fact::Steps).unwrap_or_default();
        let mut chosen = Vec::new();
        for (position, event) in batch.iter().enumerate() {
            index.forget();
            let mut view = View { event, index: &mut index };
            if event.rejected.is_some() {
                out.push(event);
            } else {
                match self.condition.holds(&mut view) {
                    Ok(holds) => {
                        out.push(event);
                        chosen.push(holds);
                        continue;
                    }
                    Err(why) => reject(event, &why, steps, line_of(batch, position), &mut out),
                }
            }
            chosen.push(false);
        }
        (out.finish(batch.common.clone()), chosen)
    }
}

impl Interceptor for ForEachRun {
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        let (batch, chosen) = self.choose(&batch);
        let runs = chosen.chunk_by(|a, b| a == b);
        let pieces = cut(&batch, runs.clone().map(|run| run.len() as u32)).into_iter().zip(runs);
        let mut done = Vec::new();
        for (piece, run) in pieces {
            let is_chosen = run[0];
            done.push(if is_chosen { self.inner.apply(piece, pass)? } else { piece });
        }
        Ok(join(&batch, done))
    }

    fn sharing(&self) -> Sharing {
        match self.inner.sharing() {
            Sharing::Forbidden => Sharing::Forbidden,
            Sharing::Allowed | Sharing::Worthwhile => Sharing::Worthwhile,
        }
    }

    fn describe(&self) -> Effect {
        only_if(&self.condition, self.inner.describe())
    }
}

fn only_if(condition: &Condition, effect: Effect) -> Effect {
    let condition = condition.clone();
    Effect {
        condition: Some(Box::new(move |view, trust| condition.verdict(view, trust))),
        ..effect
    }
}
