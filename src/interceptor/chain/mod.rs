//! The traits that an interceptor implements, and the chain that runs a source's interceptors in
//! order.
//!
//! Most interceptors implement the trait in `editor`, and `rewrite` is the loop that runs such
//! editors. `pieces` shares a batch among cores, and `step` gives each step its id. `limits` lets
//! a stop interrupt a slow batch, and `links` tells the steps of each other. `branch` has the steps
//! of one channel.
//!
//! A rejected event leaves the chain showing no more than an accepted event would have. `conceal`
//! sees to that: it goes by each step's `effect` to run a `shadow` of the event and to clean its
//! `detail`, and keeps the `original` for a replay, encrypted with the `keys`.

pub mod branch;
mod conceal;
pub mod detail;
pub mod editor;
pub mod effect;
pub mod keys;
pub mod limits;
pub mod links;
pub mod original;
pub mod pieces;
pub mod rewrite;
mod shadow;
pub mod step;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::event::{Batch, Fact};
use crate::fields::document::BatchIndex;
use conceal::{conceal, note_originals};
use editor::Editor;
use effect::Effect;
use keys::RejectedKeys;
use limits::{BatchLimits, Interrupt};
use links::{Links, Summary};
use pieces::on_free_cores;
use rewrite::{EditorStep, rewrite};

/// An interceptor as the config describes it, from which instances are built.
pub trait InterceptorOptions: Send + Sync {
    /// Builds an instance for one worker.
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>>;

    /// Returns the id by which a replay recognises this step. Interceptors with the same type and
    /// keys have the same id, and every interceptor that a config names has one.
    fn id(&self) -> &str {
        "unnamed"
    }

    /// Returns the id with a checksum of any secret among the keys, which older records have.
    fn stored_id(&self) -> &str {
        self.id()
    }

    /// Returns what the chain's other steps need to know of this one.
    fn summary(&self) -> Summary {
        Summary::default()
    }

    /// Takes note of the chain's other steps. This is called once, when the config is read.
    fn link(&mut self, _links: &Links<'_>) {}
}

/// An instance of an interceptor. It sees one batch at a time, so it can keep buffers or a script's
/// state.
pub trait Interceptor: Send {
    /// Returns any number of events for each event of the batch. An event that cannot be handled is
    /// marked as rejected and stays in the batch. The outcome for an event must depend on that
    /// event alone, so that reading it again after a crash gives the same result.
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain>;

    /// Returns this interceptor as an editor, if it is one, so that the chain can run it in one
    /// loop with its neighbours.
    fn to_editor(&self) -> Option<Box<dyn Editor>> {
        None
    }

    fn sharing(&self) -> Sharing {
        Sharing::Forbidden
    }

    /// Describes what the interceptor may hide. Unless it says otherwise, that is anything.
    fn describe(&self) -> Effect {
        Effect::unknown()
    }

    /// Returns what the chain's other steps need to know of this one.
    fn summary(&self) -> Summary {
        Summary::default()
    }

    /// Takes note of the chain's other steps. This is called once, when the config is read.
    fn link(&mut self, _links: &Links<'_>) {}
}

/// The time and the counts that go through the chain with one batch.
#[derive(Default)]
pub struct Pass {
    pub now_ms: i64,
    /// The number of events that interceptors have dropped, as the config tells them to.
    pub filtered: u32,
    /// The number of events in which an extractor or a parser found no match, and which it let pass.
    pub unmatched: u32,
    pub limits: Arc<BatchLimits>,
    /// Whether the caller wants the `index`.
    pub wants_index: bool,
    /// The index of the JSON in the batch that the latest stage of editors has made. If a later
    /// stage makes another batch, none of that batch's lines is found in it.
    pub index: Option<BatchIndex>,
    /// Whether the latest stage of editors has put out a rejected event.
    pub has_rejected: bool,
}

/// A failure that is not the fault of the events. The source keeps its cursor and offers the same
/// batch again.
#[derive(Debug)]
pub struct TryAgain(pub anyhow::Error);

/// Whether several instances may each take a piece of one batch, on several cores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// One instance must see the whole batch.
    Forbidden,
    /// Sharing is safe, but the interceptor does too little for each event to gain from it.
    Allowed,
    /// Sharing is safe and saves time.
    Worthwhile,
}

impl<T: Editor + Clone + 'static> Interceptor for T {
    fn apply(&mut self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        let steps = batch.common.view().fact(Fact::Steps).unwrap_or_default().to_owned();
        Ok(rewrite(&batch, &[EditorStep { editor: Box::new(self.clone()), steps }], pass))
    }

    fn to_editor(&self) -> Option<Box<dyn Editor>> {
        Some(Box::new(self.clone()))
    }

    fn sharing(&self) -> Sharing {
        Sharing::Worthwhile
    }

    fn describe(&self) -> Effect {
        let mut effect = self.effect();
        effect.editor.get_or_insert_with(|| Arc::new(self.clone()));
        effect
    }

    fn summary(&self) -> Summary {
        Editor::summary(self)
    }

    fn link(&mut self, links: &Links<'_>) {
        Editor::link(self, links);
    }
}

/// A cloneable interceptor serves as its own options, and builds an instance by cloning itself.
impl<T: Interceptor + Clone + Sync + 'static> InterceptorOptions for T {
    fn build(&self) -> anyhow::Result<Box<dyn Interceptor>> {
        Ok(Box::new(self.clone()))
    }

    fn summary(&self) -> Summary {
        Interceptor::summary(self)
    }

    fn link(&mut self, links: &Links<'_>) {
        Interceptor::link(self, links);
    }
}

/// A part of the chain that makes one pass over a batch.
enum Stage {
    /// Editors that follow one another.
    Editors(Vec<EditorStep>),
    /// Any other interceptor, with the ids of the chain's steps up to and including its own.
    Other(Box<dyn Interceptor>, String),
}

/// A source's interceptors. Each worker borrows its own set of stages, so there are as many sets as
/// there have been workers at once.
#[derive(Clone)]
pub struct Chain {
    options: Arc<[Arc<dyn InterceptorOptions>]>,
    /// The index of the first step that this chain runs. Its batches have been through the others.
    first_step: usize,
    effects: Arc<[Effect]>,
    /// The keys for the originals of rejected events, or `None` if nothing will replay them.
    keys: Option<Arc<RejectedKeys>>,
    is_shared: bool,
    pub interrupt: Arc<Interrupt>,
    idle: Arc<Mutex<Vec<Vec<Stage>>>>,
}

impl Chain {
    /// Builds the first set of stages at once, so that an interceptor that cannot work stops the
    /// start.
    pub fn new(options: Vec<Arc<dyn InterceptorOptions>>) -> anyhow::Result<Self> {
        Self::from_step(options, 0)
    }

    /// Builds a chain that runs only the steps from the index `first_step` on. The earlier steps
    /// still count for what a rejected event may show.
    pub fn from_step(
        options: Vec<Arc<dyn InterceptorOptions>>,
        first_step: usize,
    ) -> anyhow::Result<Self> {
        let mut interceptors = build(&options)?;
        let effects = interceptors.iter().map(|interceptor| interceptor.describe()).collect();
        let first = into_stages(interceptors.split_off(first_step), &options);
        let has = |sharing| first.iter().any(|stage| stage.sharing() == sharing);
        let is_shared = has(Sharing::Worthwhile) && !has(Sharing::Forbidden);
        let idle = Mutex::new(vec![first]).into();
        let interrupt = Arc::default();
        Ok(Self {
            options: options.into(),
            first_step,
            effects,
            keys: None,
            is_shared,
            interrupt,
            idle,
        })
    }

    /// Makes the chain keep, for a replay, what it hides of a rejected event.
    pub fn with_keys(self, keys: Arc<RejectedKeys>) -> Self {
        Self { keys: Some(keys), ..self }
    }

    pub fn apply(&self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        if self.options.is_empty() || batch.events == 0 {
            return Ok(batch);
        }
        pass.limits = BatchLimits::new(self.interrupt.clone()).into();
        if self.is_shared {
            let chain = self.clone();
            on_free_cores(batch, pass, move |piece, pass| chain.apply_here(piece, pass))
        } else {
            self.apply_here(batch, pass)
        }
    }

    /// Runs the chain on the calling thread alone.
    pub(super) fn apply_here(&self, batch: Batch, pass: &mut Pass) -> Result<Batch, TryAgain> {
        let idle = self.idle.lock().pop();
        let mut stages = match idle {
            Some(stages) => stages,
            None => {
                let interceptors = build(&self.options[self.first_step..]).map_err(TryAgain)?;
                into_stages(interceptors, &self.options)
            }
        };
        let batch = note_originals(batch);
        let outcome = stages.iter_mut().try_fold(batch, |mut batch, stage| match stage {
            Stage::Editors(editors) => Ok(rewrite(&batch, editors, pass)),
            Stage::Other(interceptor, steps) => {
                batch.common.set_fact(Fact::Steps, steps);
                interceptor.apply(batch, pass)
            }
        });
        let has_nothing_to_conceal =
            matches!(stages.last(), Some(Stage::Editors(_))) && !pass.has_rejected;
        self.idle.lock().push(stages);
        if has_nothing_to_conceal {
            return outcome;
        }
        let edited = outcome?;
        let keys = self.keys.as_deref();
        let concealed = conceal(edited.clone(), &self.effects, self.first_step, keys, pass.now_ms)
            .map_err(TryAgain)?;
        let moves = edited.iter().zip(concealed.iter()).map(|(old, new)| (old.body, new.body));
        pass.index = pass.index.take().map(|index| index.move_to(&concealed.data, moves));
        Ok(concealed)
    }
}

impl Stage {
    fn sharing(&self) -> Sharing {
        match self {
            Self::Editors(_) => Sharing::Worthwhile,
            Self::Other(interceptor, _) => interceptor.sharing(),
        }
    }
}

fn build(all: &[Arc<dyn InterceptorOptions>]) -> anyhow::Result<Vec<Box<dyn Interceptor>>> {
    all.iter().map(|options| options.build()).collect()
}

/// Groups the `interceptors`, which were built from the last of `all`, into stages.
fn into_stages(
    interceptors: Vec<Box<dyn Interceptor>>,
    all: &[Arc<dyn InterceptorOptions>],
) -> Vec<Stage> {
    let mut stages = Vec::new();
    let (earlier, own) = all.split_at(all.len() - interceptors.len());
    let mut ids: Vec<_> = earlier.iter().map(|options| options.id()).collect();
    for (interceptor, options) in interceptors.into_iter().zip(own) {
        ids.push(options.id());
        let steps = ids.join(" ");
        match (interceptor.to_editor(), stages.last_mut()) {
            (Some(editor), Some(Stage::Editors(editors))) => {
                editors.push(EditorStep { editor, steps })
            }
            (Some(editor), _) => stages.push(Stage::Editors(vec![EditorStep { editor, steps }])),
            (None, _) => stages.push(Stage::Other(interceptor, steps)),
        }
    }
    stages
}
