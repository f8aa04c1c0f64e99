//! Everything between the sockets and the index. It reads no clock and does no I/O.

use std::sync::Arc;

use shardfold_series::Sample;

use crate::backlog::{Backlog, Waiting};
use crate::budget::Budget;
use crate::context::{Arrival, Context, Horizon, Part};
use crate::contexts::Contexts;
use crate::line::{Line, Spelling};
use crate::loss::Loss;
use crate::notice::Notice;
use crate::settings::Settings;
use crate::values::Values;

/// How many places a flush or a listing visits before the sockets get their turn.
pub const PLACES_AT_ONCE: usize = 256;

pub struct Aggregator {
    pub settings: Arc<Settings>,
    pub contexts: Contexts,
    /// Metrics with timestamps, which pass through.
    pub points: Backlog,
    /// Events and service checks.
    pub notices: Backlog,
    pub budget: Budget,
    /// All that were not empty.
    pub lines: u64,
    /// By [`Loss`].
    pub losses: [u64; Loss::ALL.len()],
    numbers: Vec<f64>,
}

/// Windows that have left their contexts.
#[derive(Default)]
pub struct Closed {
    parts: Vec<(Arc<str>, Part)>,
    /// What their values are still charged with.
    pub charged_bytes: usize,
    /// About the size of their documents.
    pub output_bytes: usize,
}

impl Aggregator {
    pub fn new(settings: Arc<Settings>, memory_bytes: usize) -> Self {
        let budget = Budget { limit: memory_bytes, used: 0 };
        Self {
            contexts: Contexts::new(settings.context_limit.get(), &budget),
            settings,
            points: Backlog::default(),
            notices: Backlog::default(),
            budget,
            lines: 0,
            losses: Default::default(),
            numbers: Vec::new(),
        }
    }

    /// Takes whole lines that arrived at `millis`.
    pub fn receive(&mut self, bytes: &[u8], millis: i64) {
        if let Ok(text) = str::from_utf8(bytes) {
            return self.receive_text(text, millis);
        }
        for line in bytes.split(|byte| *byte == b'\n') {
            match str::from_utf8(line) {
                Ok(line) => self.receive_text(line, millis),
                Err(_) => self.refuse(Loss::Encoding),
            }
        }
    }

    /// Counts a line that could not even be read.
    pub fn refuse(&mut self, loss: Loss) {
        self.lines += 1;
        self.losses[loss as usize] += 1;
    }

    /// Moves what is due from the next few places into `closed`, and returns where to go on, if anywhere.
    pub fn flush(&mut self, from: usize, horizon: Horizon, closed: &mut Closed) -> Option<usize> {
        const DOCUMENT_BYTES: usize = 200;
        let end = self.contexts.places().min(from + PLACES_AT_ONCE);
        let flush = |context: &mut Context, budget: &mut Budget| {
            let spelling = context.spelling.clone();
            context.flush(horizon, &self.settings, budget, |part| {
                closed.charged_bytes += part.values.heap_bytes();
                closed.output_bytes += DOCUMENT_BYTES + 2 * spelling.len() + part.values.heap_bytes();
                closed.parts.push((spelling.clone(), part));
            });
        };
        self.contexts.sweep(from..end, &mut self.budget, flush);
        (end < self.contexts.places()).then_some(end)
    }

    fn receive_text(&mut self, text: &str, millis: i64) {
        let arrival = Arrival { seconds: millis.div_euclid(1_000), window_start: self.settings.window_start(millis) };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
            let line = &text[start..end];
            let line = line.strip_suffix('\r').unwrap_or(line);
            start = end + 1;
            if line.is_empty() {
                continue;
            }
            match self.add(line, arrival, millis) {
                Ok(()) => self.lines += 1,
                Err(loss) => self.refuse(loss),
            }
        }
    }

    #[inline]
    fn add(&mut self, text: &str, arrival: Arrival, millis: i64) -> Result<(), Loss> {
        if Notice::is_one(text) {
            Notice::parse(text, millis)?;
            return self.notices.push(text, millis, &mut self.budget);
        }
        let line = Line::parse(text, &mut self.numbers)?;
        if line.seconds.is_some() && self.settings.passthrough_timestamped_metrics {
            line.spelling.check()?;
            return self.points.push(text, millis, &mut self.budget);
        }
        self.contexts.add(&line, arrival, &mut self.budget)
    }
}

impl Closed {
    pub fn into_samples(self, settings: &Settings) -> Vec<Sample> {
        let (mut samples, mut parts) = (Vec::with_capacity(self.parts.len()), self.parts.into_iter().peekable());
        while let Some((spelling, first)) = parts.next() {
            let series = Arc::new(Spelling::of(&spelling).series());
            let more = std::iter::from_fn(|| parts.next_if(|(next, _)| Arc::ptr_eq(next, &spelling)));
            for part in [first].into_iter().chain(more.map(|(_, part)| part)) {
                part.values.emit(series.clone(), part.time, settings, &mut samples);
            }
        }
        samples
    }
}

/// For lines from [`Aggregator::points`], which were read once before.
pub fn points_to_samples(lines: Vec<Waiting>, settings: &Settings) -> Vec<Sample> {
    let (mut samples, mut numbers) = (Vec::with_capacity(lines.len()), Vec::new());
    for Waiting { line, .. } in lines {
        if let Ok(line @ Line { seconds: Some(seconds), .. }) = Line::parse(&line, &mut numbers) {
            Values::of(&line).emit(Arc::new(line.spelling.series()), seconds, settings, &mut samples);
        }
    }
    samples
}

/// Likewise for [`Aggregator::notices`].
pub fn to_notices(lines: Vec<Waiting>, _: &Settings) -> Vec<Notice> {
    lines.into_iter().filter_map(|waiting| Notice::parse(&waiting.line, waiting.arrival_millis).ok()).collect()
}
