//! Everything between the sockets and the index. It reads no clock and does no I/O.

use std::sync::Arc;

use shardfold_series::Sample;
use smallvec::SmallVec;

use crate::backlog::{Backlog, Waiting};
use crate::budget::Budget;
use crate::context::{Arrival, Context, Horizon, Part};
use crate::contexts::{Contexts, Guess};
use crate::line::{Line, Spelling};
use crate::loss::Loss;
use crate::notice::Notice;
use crate::settings::Settings;
use crate::values::Values;

/// How many places a flush or a listing visits before the sockets get their turn.
pub const PLACES_AT_ONCE: usize = 256;
/// How many lines have their contexts looked up together.
const GROUP_LINES: usize = 64;

/// Made as they are asked for, since they can be many times the size of what they come from.
pub type Records<R> = Box<dyn Iterator<Item = R> + Send>;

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
    guesses: Vec<Guess>,
}

/// Windows that have left their contexts.
#[derive(Default)]
pub struct Closed {
    parts: Vec<(Arc<str>, Part)>,
    /// What their values are still charged with.
    pub charged_bytes: usize,
    spelling_bytes: usize,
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
            guesses: Vec::new(),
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
        let end = self.contexts.places().min(from + PLACES_AT_ONCE);
        let flush = |context: &mut Context, budget: &mut Budget| {
            let spelling = context.spelling.clone();
            context.flush(horizon, &self.settings, budget, |part| {
                closed.charged_bytes += part.values.heap_bytes();
                closed.parts.push((spelling.clone(), part));
            });
            closed.spelling_bytes += spelling.len();
        };
        self.contexts.sweep(from..end, &mut self.budget, flush);
        (end < self.contexts.places()).then_some(end)
    }

    fn receive_text(&mut self, text: &str, millis: i64) {
        let (mut group, mut start) = (SmallVec::<[Line; GROUP_LINES]>::new(), 0);
        for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
            let line = &text[start..end];
            let line = line.strip_suffix('\r').unwrap_or(line);
            start = end + 1;
            if line.is_empty() {
                continue;
            }
            self.lines += 1;
            match self.read(line, millis) {
                Ok(Some(line)) => group.push(line),
                Ok(None) => {}
                Err(loss) => self.losses[loss as usize] += 1,
            }
            if group.len() == GROUP_LINES {
                self.aggregate(&group, millis);
                group.clear();
            }
        }
        self.aggregate(&group, millis);
    }

    /// Gives the line if it is to be aggregated.
    #[inline]
    fn read<'a>(&mut self, text: &'a str, millis: i64) -> Result<Option<Line<'a>>, Loss> {
        if Notice::is_one(text) {
            Notice::parse(text, millis)?;
            return self.notices.push(text, millis, &mut self.budget).map(|()| None);
        }
        let line = Line::parse(text)?;
        if line.seconds.is_some() && self.settings.passthrough_timestamped_metrics {
            line.with_numbers(&mut self.numbers)?.spelling.check()?;
            return self.points.push(text, millis, &mut self.budget).map(|()| None);
        }
        Ok(Some(line))
    }

    fn aggregate(&mut self, lines: &[Line], millis: i64) {
        let arrival = Arrival { seconds: millis.div_euclid(1_000), window_start: self.settings.window_start(millis) };
        self.contexts.locate(lines, &mut self.guesses);
        for (line, &guess) in lines.iter().zip(&self.guesses) {
            let line = line.with_numbers(&mut self.numbers);
            if let Err(loss) = line.and_then(|line| self.contexts.add(&line, guess, arrival, &mut self.budget)) {
                self.losses[loss as usize] += 1;
            }
        }
    }
}

impl Closed {
    pub fn is_full(&self) -> bool {
        self.parts.len() >= 16_384 || self.spelling_bytes >= 2 << 20
    }

    pub fn into_samples(self, settings: Arc<Settings>) -> Records<Sample> {
        Box::new(self.parts.into_iter().flat_map(move |(spelling, part)| {
            part.values.into_samples(Spelling::of(&spelling).series(), part.time, &settings)
        }))
    }
}

/// For lines from [`Aggregator::points`], which were read once before.
pub fn points_to_samples(lines: Vec<Waiting>, settings: Arc<Settings>) -> Records<Sample> {
    let mut numbers = Vec::new();
    let samples = move |waiting: Waiting| {
        let line = Line::parse(&waiting.line).ok()?.with_numbers(&mut numbers).ok()?;
        Some(Values::of(&line).into_samples(line.spelling.series(), line.seconds?, &settings))
    };
    Box::new(lines.into_iter().filter_map(samples).flatten())
}

/// Likewise for [`Aggregator::notices`].
pub fn to_notices(lines: Vec<Waiting>, _: Arc<Settings>) -> Records<Notice> {
    Box::new(lines.into_iter().filter_map(|waiting| Notice::parse(&waiting.line, waiting.arrival_millis).ok()))
}
