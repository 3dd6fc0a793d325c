//! The memory that the clients of one listener share.
//!
//! Each connection has a little of its own, so small messages pass whatever the others hold. More
//! comes from a pool, step by step as the bytes arrive. A pool alone could be used up by halves of
//! messages, of which none can finish. So part of the memory is kept as slots, each for one whole
//! message: a connection that finds the pool empty queues for both, and with a slot it never
//! waits again.
//!
//! Decoding and interceptors need several times a message's size for a moment. They take turns.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The memory that each connection has to itself, outside the pool.
const OWN_BYTES: usize = 8 << 10;
/// The unit in which a connection draws from the pool.
pub(super) const STEP_BYTES: usize = 64 << 10;
/// A slot holds at least this, as one read may bring many short messages.
const SLOT_BYTES_MIN: usize = 2 * STEP_BYTES;
/// A connection that has had to wait gets enough for a usual request, so that it can finish.
const GRANT_BYTES_MAX: usize = 2 << 20;
/// The longest wait for memory. It is half of the time after which a Flume sender repeats a request
/// that is still unanswered.
const WAIT_BEFORE_REFUSING: Duration = Duration::from_secs(10);

/// The memory that the turns under way may need together. A turn that needs more runs alone.
const WORK_BYTES: usize = 32 << 20;
/// The most turns at once, since each turn also takes a thread.
const TURNS_MAX: usize = 16;
/// During a turn, a message exists as it came, as decoded, and as intercepted.
const COPIES_IN_A_TURN: usize = 3;
/// An estimate of what the headers from interceptors add to an event.
const WORK_BYTES_PER_EVENT: usize = 64;

pub struct Budget {
    /// The shared memory, with one permit for each byte.
    pool: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    /// The memory for turns, with one permit for each byte.
    work: Arc<Semaphore>,
    grant_bytes: u32,
    waiting: AtomicUsize,
    client_retries: bool,
}

/// One connection's part of a budget. Its clones must all be used by one task.
#[derive(Clone)]
pub struct Account {
    budget: Arc<Budget>,
    holding: Arc<Mutex<Holding>>,
}

/// Permission to decode a message and run its interceptors. Hold it until the message is in the
/// channel.
pub struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
struct Holding {
    used: usize,
    pooled: Option<OwnedSemaphorePermit>,
    slot: Option<OwnedSemaphorePermit>,
    wait: Option<Wait>,
    /// How long the connection has waited for memory during the present message.
    waited: Duration,
}

struct Wait {
    budget: Arc<Budget>,
    began: Instant,
    /// Resolves to `None` once the time is up.
    grant: BoxFuture<'static, Option<Grant>>,
}

enum Grant {
    Step(OwnedSemaphorePermit),
    Slot(OwnedSemaphorePermit),
}

impl Budget {
    pub fn new(total_bytes: usize, message_bytes_max: usize, client_retries: bool) -> Arc<Self> {
        let total_bytes = total_bytes.min(Semaphore::MAX_PERMITS);
        let slot_bytes = message_bytes_max.max(SLOT_BYTES_MIN);
        let slots = (total_bytes / 2 / slot_bytes).max(1);
        let pool = total_bytes.saturating_sub(slots * slot_bytes);
        let grant_bytes = slot_bytes.min(pool).clamp(STEP_BYTES, GRANT_BYTES_MAX) as u32;
        let [pool, slots, work] = [pool, slots, WORK_BYTES].map(Semaphore::new).map(Arc::new);
        Arc::new(Self {
            pool,
            slots,
            work,
            grant_bytes,
            waiting: AtomicUsize::new(0),
            client_retries,
        })
    }

    pub fn account(self: &Arc<Self>) -> Account {
        Account { budget: self.clone(), holding: Arc::default() }
    }
}

impl Account {
    /// Opens another account in the same budget, for one of a connection's concurrent requests.
    pub fn open_another(&self) -> Self {
        self.budget.account()
    }

    /// Counts bytes that did not come through a [`Metered`](super::Metered) stream, such as
    /// unpacked ones, and waits until there is room for more.
    pub async fn add(&self, bytes: usize) -> io::Result<()> {
        self.count(bytes);
        std::future::poll_fn(|context| self.poll_room(context)).await.map(drop)
    }

    /// Releases all that the account holds but `bytes`, which are the start of the next message.
    pub fn keep(&self, bytes: usize) {
        let mut holding = self.holding.lock();
        if bytes < holding.used {
            holding.used = bytes;
            holding.wait = None;
            holding.waited = Duration::ZERO;
            holding.give_back_spare();
        }
    }

    /// Waits for a turn to work on the message that the account holds.
    pub async fn turn(&self, events_at_most: usize) -> Turn {
        self.turn_for(self.used(), events_at_most).await
    }

    /// Waits for a turn to work on a message that takes about `bytes` once it is decoded.
    pub async fn turn_for(&self, bytes: usize, events_at_most: usize) -> Turn {
        let need = COPIES_IN_A_TURN.saturating_mul(bytes);
        let need = need.saturating_add(WORK_BYTES_PER_EVENT * events_at_most);
        let need = need.clamp(WORK_BYTES / TURNS_MAX, WORK_BYTES);
        Turn { _permit: self.budget.work.clone().acquire_many_owned(need as u32).await.ok() }
    }

    pub(super) fn used(&self) -> usize {
        self.holding.lock().used
    }

    pub(super) fn count(&self, bytes: usize) {
        self.holding.lock().used += bytes;
    }

    /// Returns whether the account holds memory that other connections could use.
    pub(super) fn holds_shared(&self) -> bool {
        self.used() >= OWN_BYTES
    }

    pub(super) fn are_others_waiting(&self) -> bool {
        self.budget.waiting.load(Relaxed) > 0
    }

    /// Is called when the client has nothing to send, since an idle connection must hold no shared
    /// memory.
    pub(super) fn note_idle(&self) {
        let mut holding = self.holding.lock();
        if holding.used < OWN_BYTES {
            holding.give_back_spare();
        }
    }

    /// Waits for room, and returns how many more bytes may be read: at least one, and at most a
    /// step.
    pub(super) fn poll_room(&self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let holding = &mut *self.holding.lock();
        if holding.room() < STEP_BYTES
            && holding.wait.is_none()
            && let Ok(step) = self.budget.pool.clone().try_acquire_many_owned(STEP_BYTES as u32)
        {
            holding.accept(Grant::Step(step));
        }
        while holding.room() == 0 {
            let waited = holding.waited;
            let wait = holding.wait.get_or_insert_with(|| Wait::new(&self.budget, waited));
            let grant = ready!(wait.grant.as_mut().poll(context));
            holding.waited += wait.began.elapsed();
            holding.wait = None;
            let cause = "too many large requests at once; try again, or raise `max_memory`";
            holding.accept(grant.ok_or_else(|| crowded_out(cause))?);
        }
        Poll::Ready(Ok(holding.room().min(STEP_BYTES)))
    }
}

impl Holding {
    fn pooled_bytes(&self) -> usize {
        self.pooled.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)
    }

    /// Returns how many more bytes fit. With a slot, only the protocol's own limit on a message
    /// applies.
    fn room(&self) -> usize {
        match self.slot {
            Some(_) => usize::MAX,
            None => (OWN_BYTES + self.pooled_bytes()).saturating_sub(self.used),
        }
    }

    fn accept(&mut self, grant: Grant) {
        match (grant, &mut self.pooled) {
            (Grant::Step(step), Some(pooled)) => pooled.merge(step),
            (Grant::Step(step), None) => self.pooled = Some(step),
            // The slot is for the whole message, so the pool gets its part back.
            (Grant::Slot(slot), _) => {
                self.slot = Some(slot);
                self.pooled = None;
            }
        }
    }

    fn give_back_spare(&mut self) {
        if self.used < OWN_BYTES {
            self.pooled = None;
            self.slot = None;
        }
        let spare = self.pooled_bytes().saturating_sub(self.used);
        drop(self.pooled.as_mut().and_then(|pooled| pooled.split(spare)));
    }
}

impl Wait {
    fn new(budget: &Arc<Budget>, waited: Duration) -> Self {
        budget.waiting.fetch_add(1, Relaxed);
        let pool = budget.pool.clone();
        let slots = budget.slots.clone();
        let may_refuse = budget.client_retries;
        let left = WAIT_BEFORE_REFUSING.saturating_sub(waited);
        let grant_bytes = budget.grant_bytes;
        let grant = Box::pin(async move {
            tokio::select! {
                biased;
                slot = slots.acquire_owned() => slot.ok().map(Grant::Slot),
                step = pool.acquire_many_owned(grant_bytes) => step.ok().map(Grant::Step),
                () = tokio::time::sleep(left), if may_refuse => None,
            }
        });
        Self { budget: budget.clone(), began: Instant::now(), grant }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.budget.waiting.fetch_sub(1, Relaxed);
    }
}

pub(super) fn crowded_out(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, cause)
}

/// Returns whether a read failed for want of memory. The client can still be told so.
pub fn is_crowded_out(error: &io::Error) -> bool {
    error.kind() == ErrorKind::ResourceBusy
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MESSAGE: usize = 1 << 20;
    const TOTAL: usize = 4 * MESSAGE;

    /// Takes all that there is room for, as a reader would. Returns true once the message is whole.
    fn receive(account: &Account) -> bool {
        while account.used() < MESSAGE {
            let room = std::future::poll_fn(|context| account.poll_room(context));
            let Some(room) = tokio::task::unconstrained(room).now_or_never() else { return false };
            account.count(room.unwrap().min(MESSAGE - account.used()));
        }
        true
    }

    #[tokio::test]
    async fn more_messages_than_fit_all_finish_within_the_total() {
        let budget = Budget::new(TOTAL, MESSAGE, false);
        let mut open: Vec<_> = (0..50).map(|_| budget.account()).collect();
        // Each message has begun, so the pool is empty and no message is near its end.
        for account in &open {
            let room = std::future::poll_fn(|context| account.poll_room(context)).await;
            account.count(room.unwrap());
        }
        while !open.is_empty() {
            let is_whole: Vec<_> = open.iter().map(receive).collect();
            let held: usize = open.iter().map(Account::used).sum();
            assert!(held <= TOTAL + open.len() * OWN_BYTES, "{held} bytes are held");
            assert!(is_whole.contains(&true), "{} wait for one another", open.len());
            let mut is_whole = is_whole.into_iter();
            open.retain(|_| !is_whole.next().unwrap());
        }
        assert_eq!(budget.pool.available_permits(), TOTAL / 2);
        assert_eq!(budget.waiting.load(Relaxed), 0);
    }

    #[tokio::test]
    async fn a_small_message_passes_while_all_is_taken() {
        let budget = Budget::new(TOTAL, MESSAGE, false);
        let large: Vec<_> = (0..10).map(|_| budget.account()).collect();
        assert!(large.iter().filter(|account| !receive(account)).count() > 0);
        let small = budget.account();
        assert!(small.are_others_waiting());
        assert!(matches!(small.add(OWN_BYTES - 1).now_or_never(), Some(Ok(()))));
    }
}
