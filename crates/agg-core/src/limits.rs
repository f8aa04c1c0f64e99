//! What stops a request: its memory budget, its deadline, or its client going away.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use shardfold_model::{Error, ErrorKind, Result};

/// Less is free for the bodies and answers of requests, so that a node whose memory is all taken can be administered.
pub const SMALL_BYTES: usize = 64 << 10;

/// The memory that all requests on a node share. The default has no limit.
#[derive(Debug)]
pub struct MemoryPool {
    capacity: usize,
    used: AtomicUsize,
}

/// One request's share of the pool, and its reasons to stop. The memory goes back when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct Limits(Arc<Account>);

#[derive(Debug)]
struct Account {
    pool: Arc<MemoryPool>,
    used: AtomicUsize,
    peak: AtomicUsize,
    deadline: Option<Instant>,
    signals: Arc<Signals>,
    /// The account that this one's memory also counts in.
    parent: Option<Limits>,
}

#[derive(Debug, Default)]
struct Signals {
    is_cancelled: AtomicBool,
    gives_way: AtomicBool,
}

/// Memory that is charged to a request until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    limits: Limits,
    bytes: usize,
}

pub struct CancelOnDrop<'a>(Option<&'a Limits>);

impl Default for MemoryPool {
    fn default() -> Self {
        Self { capacity: usize::MAX, used: AtomicUsize::new(0) }
    }
}

impl MemoryPool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, used: AtomicUsize::new(0) })
    }

    /// An empty share, for work without a deadline.
    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { limits: Limits::new(self.clone(), None), bytes: 0 }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    fn take(&self, bytes: usize) -> Result<()> {
        let fits = |used: usize| used.checked_add(bytes).filter(|total| *total <= self.capacity);
        self.used.try_update(Relaxed, Relaxed, fits).map(drop).map_err(|used| {
            let reason = format!(
                "the request needs {bytes} more bytes, but requests already hold {used} of their {} bytes; \
                 retry, ask for less, or raise --memory",
                self.capacity
            );
            Error::new(ErrorKind::MemoryBudget, reason)
        })
    }
}

impl Limits {
    pub fn new(pool: Arc<MemoryPool>, deadline: Option<Instant>) -> Self {
        let zero = || AtomicUsize::new(0);
        Self(Arc::new(Account { pool, used: zero(), peak: zero(), deadline, signals: Arc::default(), parent: None }))
    }

    /// The same limits, with a peak of their own for the part of the memory that is charged through them.
    pub fn child(&self) -> Self {
        let Account { pool, deadline, signals, .. } = &*self.0;
        Self(Arc::new(Account {
            pool: pool.clone(),
            used: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            deadline: *deadline,
            signals: signals.clone(),
            parent: Some(self.clone()),
        }))
    }

    pub fn cancel(&self) {
        self.0.signals.is_cancelled.store(true, Relaxed);
    }

    /// Has [`Self::check`] offer the core to other threads from now on.
    pub fn give_way(&self) {
        self.0.signals.gives_way.store(true, Relaxed);
    }

    /// Cancels work on other threads if its caller goes away.
    pub fn cancel_on_drop(&self) -> CancelOnDrop<'_> {
        CancelOnDrop(Some(self))
    }

    /// Fails once the request should stop. Cheap enough to call for every block of documents.
    pub fn check(&self) -> Result<()> {
        if self.0.signals.gives_way.load(Relaxed) {
            offer_core();
        }
        if self.0.signals.is_cancelled.load(Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "the request was cancelled"));
        }
        if self.0.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::new(ErrorKind::Timeout, "the request passed its [timeout]; raise it or ask for less"));
        }
        Ok(())
    }

    pub fn reservation(&self) -> Reservation {
        Reservation { limits: self.clone(), bytes: 0 }
    }

    /// The memory of all requests together.
    pub fn capacity(&self) -> usize {
        self.0.pool.capacity
    }

    /// The most memory that the request has held at once.
    pub fn peak_bytes(&self) -> usize {
        self.0.peak.load(Relaxed)
    }

    fn accounts(&self) -> impl Iterator<Item = &Account> {
        std::iter::successors(Some(self), |limits| limits.0.parent.as_ref()).map(|limits| &*limits.0)
    }
}

/// A thread that wakes may otherwise wait for the kernel's next tick, which takes longer than a small search. After
/// giving way this one runs for as long as it waited, so that it keeps its share of a busy machine.
fn offer_core() {
    const MIN_TURN: Duration = Duration::from_micros(100);
    thread_local!(static TURN_END: Cell<Option<Instant>> = const { Cell::new(None) });
    let offered = Instant::now();
    if TURN_END.get().is_none_or(|end| offered >= end) {
        std::thread::yield_now();
        let resumed = Instant::now();
        TURN_END.set(Some(resumed + MIN_TURN.max(resumed - offered)));
    }
}

impl CancelOnDrop<'_> {
    pub fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(limits) = self.0 {
            limits.cancel();
        }
    }
}

impl Reservation {
    /// A share of a pool of its own, which has no limit.
    pub fn unlimited() -> Self {
        Arc::<MemoryPool>::default().reservation()
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Call before allocating.
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.limits.0.pool.take(bytes).map(|()| self.count(bytes))
    }

    /// [`Self::add`], unless `bytes` are no more than [`SMALL_BYTES`].
    pub fn add_if_large(&mut self, bytes: usize) -> Result<()> {
        if bytes > SMALL_BYTES { self.add(bytes) } else { Ok(()) }
    }

    /// For memory that is taken already and cannot be refused. If the pool lacks it, others are refused instead.
    pub fn overdraw(&mut self, bytes: usize) {
        self.limits.0.pool.used.fetch_add(bytes, Relaxed);
        self.count(bytes);
    }

    /// Makes the reservation exactly `bytes`.
    pub fn set(&mut self, bytes: usize) -> Result<()> {
        match bytes.checked_sub(self.bytes) {
            Some(0) => Ok(()),
            Some(more) => self.add(more),
            None => {
                self.give_back(self.bytes - bytes);
                Ok(())
            }
        }
    }

    /// Makes room for `len` items, charging for it first.
    #[inline]
    pub fn reserve<T>(&mut self, items: &mut Vec<T>, len: usize) -> Result<()> {
        if len > items.capacity() {
            let capacity = len.max(items.capacity().saturating_mul(2));
            self.add((capacity - items.capacity()).saturating_mul(size_of::<T>()))?;
            items.reserve_exact(capacity - items.len());
        }
        Ok(())
    }

    /// Lengthens `items` to at least `len`, charging for it first.
    pub fn grow<T: Clone>(&mut self, items: &mut Vec<T>, len: usize, filler: T) -> Result<()> {
        if len > items.len() {
            self.reserve(items, len)?;
            items.resize(len, filler);
        }
        Ok(())
    }

    /// `bytes` must be no more than it holds.
    pub fn give_back(&mut self, bytes: usize) {
        self.limits.accounts().for_each(|account| _ = account.used.fetch_sub(bytes, Relaxed));
        self.limits.0.pool.used.fetch_sub(bytes, Relaxed);
        self.bytes -= bytes;
    }

    fn count(&mut self, bytes: usize) {
        for account in self.limits.accounts() {
            account.peak.fetch_max(account.used.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        }
        self.bytes += bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.give_back(self.bytes);
    }
}
