//! A rule's lengths of time, in milliseconds. A window is known by its end, which is a multiple of the step.

use std::ops::Range;

use shardfold_model::date::parse_duration;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

const SHORTEST_STEP: i64 = 100;
const LONGEST: i64 = 366 * 24 * HOUR;
const HOUR: i64 = 3_600_000;
/// A rule keeps a digest for each step that it looks back.
const MOST_STEPS: i64 = 10_000;
const MOST_DEFAULT_STEPS: i64 = 1_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Windows {
    pub length: i64,
    pub step: i64,
    pub delay: i64,
    /// For how long after it fell due a late event has a window evaluated again.
    pub horizon: i64,
    pub suppression: i64,
    pub absence: Option<i64>,
}

impl Windows {
    pub fn parse(options: &mut Object) -> Result<Self> {
        let mut millis = |option: &'static str| {
            let parse = |text: String| match parse_duration(&text) {
                Ok(millis @ 0..=LONGEST) => Ok(millis),
                Ok(_) => Err(Error::illegal_argument(format!("[{option}] must be from 0s to 366d, not [{text}]"))),
                Err(error) => Err(Error::illegal_argument(format!("[{option}] is not a duration: {error}"))),
            };
            options.optional(option)?.map(parse).transpose()
        };
        let length = millis("window")?.ok_or_else(|| Error::parsing("[rule] requires [window]"))?;
        let step = millis("every")?.unwrap_or(length);
        let windows = Self {
            length,
            step,
            delay: millis("delay")?.unwrap_or(0),
            horizon: millis("late_horizon")?.unwrap_or(HOUR.min(MOST_DEFAULT_STEPS * step)),
            suppression: millis("suppress_for")?.unwrap_or(0),
            absence: millis("absent_for")?,
        };
        let looks_back =
            [("window", length), ("late_horizon", windows.horizon), ("absent_for", windows.absence.unwrap_or(0))];
        let fault = match looks_back.into_iter().find(|(_, millis)| *millis > MOST_STEPS * step) {
            _ if step.min(length) < SHORTEST_STEP => format!("[window] and [every] must be at least {SHORTEST_STEP}ms"),
            _ if step > length => "[every] must not exceed [window], or events would fall between windows".to_owned(),
            _ if windows.absence.is_some_and(|absence| absence < length) => {
                "[absent_for] must be at least the [window]".to_owned()
            }
            Some((option, _)) => {
                format!("[{option}] may be at most {MOST_STEPS} times [every], or [window] without it")
            }
            None => return Ok(windows),
        };
        Err(Error::illegal_argument(fault))
    }

    /// The end of the last window that has ended at `time`.
    pub fn floor(self, time: i64) -> i64 {
        time - time.rem_euclid(self.step)
    }

    pub fn times(self, end: i64) -> Range<i64> {
        end - self.length..end
    }

    /// How far before its end the events lie that matter to a window.
    pub fn reach(self) -> i64 {
        self.absence.map_or(self.length, |absence| absence + self.step)
    }

    /// The windows that hold any of the step that begins at `start`.
    pub fn covering(self, start: i64) -> impl Iterator<Item = i64> {
        (start + self.step..start + self.step + self.length).step_by(self.step as usize)
    }
}
