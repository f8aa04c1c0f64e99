//! Whether what clients saw of one id could come from one copy that applies each write at most once.
//!
//! Answers carry sequence numbers, so the order of the writes is known and need not be searched for. A write without
//! an answer may take effect at any later time, or never.

use std::collections::BTreeMap;

use jiff::Timestamp;

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub intent: Intent,
    pub start: Timestamp,
    pub end: Timestamp,
    pub outcome: Outcome,
}

/// No two writes have the same token.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    Put { token: usize, if_seq_no: Option<usize> },
    Create { token: usize },
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Wrote { state: State, replaced: bool },
    Saw(State),
    Absent,
    Conflict,
    Unknown,
}

/// What a write left. A delete leaves no token.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct State {
    pub token: Option<usize>,
    pub seq_no: usize,
    pub term: usize,
    pub version: usize,
}

impl Intent {
    pub fn token(self) -> Option<usize> {
        match self {
            Self::Put { token, .. } | Self::Create { token } => Some(token),
            Self::Read | Self::Delete => None,
        }
    }
}

impl Event {
    fn state(&self) -> Option<State> {
        match self.outcome {
            Outcome::Wrote { state, .. } | Outcome::Saw(state) => Some(state),
            _ => None,
        }
    }
}

pub fn anomalies(history: &[Event]) -> Vec<String> {
    let states: BTreeMap<usize, State> = history.iter().filter_map(Event::state).map(|s| (s.seq_no, s)).collect();
    let describe = |event: &Event| {
        let finished = history.iter().filter(|other| other.end < event.start);
        let latest = finished.max_by_key(|other| other.state().map(|state| state.seq_no));
        let fault = fault(event, latest.and_then(Event::state), history, &states)?;
        Some(format!("{fault}: {event:?} after {latest:?}"))
    };
    history.iter().filter_map(describe).collect()
}

/// `latest` is the newest state that anyone had seen when the event started.
fn fault(
    event: &Event,
    latest: Option<State>,
    history: &[Event],
    states: &BTreeMap<usize, State>,
) -> Option<&'static str> {
    let begun = || history.iter().filter(|other| other.start <= event.end);
    let unknown = || begun().filter(|other| other.outcome == Outcome::Unknown && other.intent != Intent::Read);
    let may_be_deleted = unknown().any(|other| other.intent == Intent::Delete);
    if event.outcome == Outcome::Absent {
        let live = latest.filter(|latest| latest.token.is_some() && !may_be_deleted)?;
        let is_deleted = begun().filter_map(Event::state).any(|s| s.token.is_none() && s.seq_no > live.seq_no);
        return (!is_deleted).then_some("a document vanished");
    }

    let state = event.state()?;
    if states[&state.seq_no] != state {
        return Some("two writes have one sequence number");
    }
    if state.token.is_some() && states.values().any(|other| other.token == state.token && *other != state) {
        return Some("a write was applied twice");
    }
    if latest.is_some_and(|latest| state.seq_no < latest.seq_no) {
        return Some("the id went back in time");
    }
    let Outcome::Wrote { replaced, .. } = event.outcome else {
        let is_written = begun().any(|other| other.intent.token() == state.token && other.outcome != Outcome::Conflict);
        return (!is_written).then_some("a read saw a write that was refused or not yet sent");
    };

    let previous = states.range(..state.seq_no).next_back().map(|(_, previous)| *previous);
    let live = previous.filter(|previous| previous.token.is_some());
    let may_be_written = unknown().any(|other| other.intent.token().is_some());
    let is_possible = if replaced { live.is_some() || may_be_written } else { live.is_none() || may_be_deleted };
    let is_allowed = match event.intent {
        Intent::Put { if_seq_no: Some(expected), .. } => live.is_some_and(|live| live.seq_no == expected),
        Intent::Create { .. } => !replaced,
        _ => true,
    };
    if !is_possible || !is_allowed {
        return Some("a write did not meet its predecessor");
    }
    // A delete's version may be forgotten, which starts the count again.
    let lowest = |live: State| if may_be_deleted { 1 } else { live.version + 1 };
    let is_counted = |live: State| (lowest(live)..=live.version + 1 + unknown().count()).contains(&state.version);
    live.is_some_and(|live| !is_counted(live)).then_some("the versions count more or fewer writes than were sent")
}

#[test]
fn each_anomaly_is_found_and_an_unanswered_write_excuses_only_itself() {
    let state = |token, seq_no, version| State { token: Some(token), seq_no, term: 1, version };
    let put = |token| Intent::Put { token, if_seq_no: None };
    let wrote = |token, seq_no, version| Outcome::Wrote { state: state(token, seq_no, version), replaced: version > 1 };
    let read = |token, seq_no, version| (Intent::Read, Outcome::Saw(state(token, seq_no, version)));
    let (unanswered, absent) = ((put(2), Outcome::Unknown), (Intent::Read, Outcome::Absent));
    let stale_condition = Intent::Put { token: 3, if_seq_no: Some(10) };
    for (rest, expected) in [
        (vec![unanswered, read(1, 10, 1), read(2, 11, 2), (put(3), wrote(3, 12, 3))], None),
        (vec![(Intent::Delete, Outcome::Unknown), absent], None),
        (vec![unanswered, absent], Some("vanished")),
        (vec![(put(2), wrote(2, 10, 1))], Some("one sequence number")),
        (vec![read(1, 11, 2)], Some("twice")),
        (vec![unanswered, read(2, 11, 2), read(1, 10, 1)], Some("back in time")),
        (vec![(put(2), Outcome::Conflict), read(2, 11, 2)], Some("refused")),
        (vec![(put(2), wrote(2, 11, 2)), (stale_condition, wrote(3, 12, 3))], Some("predecessor")),
        (vec![(Intent::Create { token: 2 }, wrote(2, 11, 1))], Some("predecessor")),
        (vec![(put(2), wrote(2, 12, 3))], Some("versions")),
    ] {
        let event = |((intent, outcome), second)| {
            let time = Timestamp::from_second(second).unwrap();
            Event { intent, start: time, end: time, outcome }
        };
        let history: Vec<Event> = [(put(1), wrote(1, 10, 1))].into_iter().chain(rest).zip(0..).map(event).collect();
        let found = anomalies(&history);
        match expected {
            Some(text) => assert!(found.first().is_some_and(|first| first.contains(text)), "{text}: {found:?}"),
            None => assert_eq!(found, [""; 0]),
        }
    }
}
