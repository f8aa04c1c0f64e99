//! One load test from start to end: the index, its rows, then each phase.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use jiff::Timestamp;
use serde_json::json;
use shardfold_import::Endpoint;

use crate::driver::{POLL, Stage};
use crate::load::{self, Bulks, Target};
use crate::report::{Delivery, FORMAT, Report};
use crate::server::Server;
use crate::usage::Meter;
use crate::workload::{LOAD_PHASE, Load, MAX_SECONDS, Phase, Requests};
use crate::{Error, Events, Result, Workload};

const LOAD_CLIENTS: u32 = 2;
const LOAD_BATCH: u32 = 10_000;
const STATSD_PATIENCE: Duration = Duration::from_secs(3);

pub struct Run {
    /// What the report calls the workload.
    pub name: String,
    pub workload: Workload,
    pub if_exists: IfExists,
    /// The server's process, if it is on this machine and its CPU time and memory should be reported.
    pub server_pid: Option<u32>,
    /// Setting it ends the run early, with a report of what was done.
    pub stop: Arc<AtomicBool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum IfExists {
    /// Stop, and touch nothing
    Refuse,
    /// Search it as it is; a workload that writes is refused
    Read,
    /// Use it as it is, and let the phases write into it
    Append,
    /// Delete it and start afresh
    Replace,
}

impl Run {
    /// Fails only before any load is sent. What goes wrong later is in the report.
    pub fn against(self, endpoint: Endpoint) -> Result<Report> {
        let workload = &self.workload;
        workload.check()?;
        if let Some(pid) = self.server_pid {
            Meter::start(pid).ok_or(Error::NoProcess(pid))?;
        }
        let target = Arc::new(Target {
            server: Server::new(endpoint, Duration::from_secs_f64(workload.timeout_seconds)),
            index: workload.index.name.clone(),
            events: Events::new(workload.events.clone()),
            next_event: 0.into(),
            statsd_lines: 0.into(),
        });
        let stage = |phase: &Phase| {
            let sources = phase.loads.iter().map(|load| load::source(&load.send, workload, &target));
            Ok(Stage { phase: phase.clone(), sources: sources.collect::<Result<_>>()?, goal: None })
        };
        let mut stages = workload.phases.iter().map(stage).collect::<Result<Vec<_>>>()?;

        let server = match workload.uses_index() || workload.statsd.confirm {
            true => self.ask(&target, "reach the server", |target| target.server.product())?,
            false => "a StatsD server".to_owned(),
        };
        let lines_before = self.statsd_lines(&target)?;
        if workload.uses_index() && self.prepare_index(&target)? && workload.events.rows > 0 {
            stages.insert(0, loading(&target, workload.events.rows));
        }
        let mut report = Report {
            format: FORMAT,
            name: self.name.clone(),
            server,
            started: Timestamp::now().strftime("%FT%TZ").to_string(),
            cut_short: None,
            documents: None,
            stored_bytes: None,
            statsd: None,
            phases: Vec::new(),
            workload: workload.clone(),
        };
        report.cut_short = self.drive(&stages, &target, &mut report).err().map(|error| error.to_string());
        if workload.sends_statsd() {
            let sent = target.statsd_lines.load(Relaxed);
            let taken = lines_before.map(|before| self.await_statsd_lines(&target, before, sent)).transpose();
            report.cut_short = report.cut_short.or(taken.as_ref().err().map(Error::to_string));
            report.statsd = Some(Delivery { sent, taken: taken.ok().flatten() });
        }
        Ok(report)
    }

    /// `None` unless the workload asks for them.
    fn statsd_lines(&self, target: &Arc<Target>) -> Result<Option<u64>> {
        let is_asked = self.workload.sends_statsd() && self.workload.statsd.confirm;
        is_asked.then(|| self.ask(target, "count StatsD lines", |target| target.server.statsd_lines())).transpose()
    }

    /// Gives the server a moment for the lines that are still in its socket.
    fn await_statsd_lines(&self, target: &Arc<Target>, before: u64, sent: u64) -> Result<u64> {
        let deadline = Instant::now() + STATSD_PATIENCE;
        loop {
            let taken = self.statsd_lines(target)?.unwrap_or(0).saturating_sub(before);
            if taken >= sent || Instant::now() >= deadline {
                return Ok(taken);
            }
            thread::sleep(POLL);
        }
    }

    /// Whether the index is new.
    fn prepare_index(&self, target: &Arc<Target>) -> Result<bool> {
        let index = &self.workload.index;
        if self.ask(target, "look for the index", |target| target.server.has_index(&target.index))? {
            match self.if_exists {
                IfExists::Refuse => return Err(Error::IndexExists(index.name.clone())),
                IfExists::Read if self.workload.writes() => return Err(Error::WouldWrite(index.name.clone())),
                IfExists::Read | IfExists::Append => {
                    let documents = self.ask(target, "count documents", |target| target.server.count(&target.index))?;
                    target.next_event.store(documents.max(self.workload.events.rows), Relaxed);
                    return Ok(false);
                }
                IfExists::Replace => self.ask(target, "delete the index", |target| {
                    target.server.call("DELETE", &format!("/{}", target.index), "").map(drop)
                })?,
            }
        } else if matches!(self.if_exists, IfExists::Read) {
            return Err(Error::NoIndex(index.name.clone()));
        }
        let mut settings = index.settings.clone();
        settings.insert("number_of_shards".to_owned(), index.shards.into());
        settings.insert("number_of_replicas".to_owned(), index.replicas.into());
        let definition = json!({"settings": settings, "mappings": Events::mapping()}).to_string();
        self.ask(target, "create the index", move |target| target.server.create(&target.index, &definition))?;
        Ok(true)
    }

    fn drive(&self, stages: &[Stage], target: &Arc<Target>, report: &mut Report) -> Result<()> {
        let refresh = || self.ask(target, "refresh the index", |target| target.server.refresh(&target.index));
        for stage in stages {
            let phase = stage.drive(&self.stop, self.server_pid)?;
            let done: u64 = phase.loads.iter().map(|load| load.figures.units).sum();
            report.phases.push(phase);
            if self.stop.load(Relaxed) {
                return Err(Error::Interrupted);
            }
            match stage.goal {
                Some(rows) if done < rows => {
                    return Err(Error::Server { action: "load the rows", reason: format!("{done} of {rows} arrived") });
                }
                Some(_) => refresh()?,
                None => {}
            }
        }
        if !self.workload.uses_index() {
            return Ok(());
        }
        if self.workload.writes() || stages.iter().any(|stage| stage.goal.is_some()) {
            refresh()?;
            // This only keeps the log out of the size, so a refusal does not matter.
            let _ = self
                .ask(target, "flush", |target| target.server.call("POST", &format!("/{}/_flush", target.index), ""));
        }
        report.documents = Some(self.ask(target, "count documents", |target| target.server.count(&target.index))?);
        // A user who may search and write need not be allowed to see sizes.
        report.stored_bytes = self.ask(target, "read the size", |target| target.server.size(&target.index)).ok();
        Ok(())
    }

    /// Makes a call on a thread of its own, so that `stop` need not wait for a server that hangs.
    fn ask<T: Send + 'static>(
        &self,
        target: &Arc<Target>,
        action: &'static str,
        call: impl FnOnce(&Target) -> Result<T, String> + Send + 'static,
    ) -> Result<T> {
        let ((sender, receiver), target) = (mpsc::channel(), Arc::clone(target));
        thread::Builder::new().spawn(move || sender.send(call(&target)).is_ok()).map_err(Error::Thread)?;
        loop {
            match receiver.recv_timeout(POLL) {
                _ if self.stop.load(Relaxed) => return Err(Error::Interrupted),
                Ok(outcome) => return outcome.map_err(|reason| Error::Server { action, reason }),
                Err(RecvTimeoutError::Timeout) => {}
                Err(error) => return Err(Error::Server { action, reason: error.to_string() }),
            }
        }
    }
}

fn loading(target: &Arc<Target>, rows: u64) -> Stage {
    let load = Load { name: "bulk".to_owned(), clients: LOAD_CLIENTS, rate: None, send: Requests::Bulk(LOAD_BATCH) };
    Stage {
        phase: Phase { name: LOAD_PHASE.to_owned(), seconds: MAX_SECONDS, warm_up_seconds: 0.0, loads: vec![load] },
        sources: vec![Arc::new(Bulks { target: Arc::clone(target), batch: LOAD_BATCH.into(), end: rows })],
        goal: Some(rows),
    }
}
