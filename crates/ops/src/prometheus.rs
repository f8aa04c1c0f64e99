//! This node's state as metrics. No other node is asked, since Prometheus scrapes each.

use std::collections::HashMap;

use shardfold_cluster::Metadata;
use shardfold_metrics::Scrape;
use shardfold_model::{Error, Result};
use shardfold_wire::{CopyState, ShardsReport};

use crate::{Health, HostReport, NodeReport, Ops, Status, Survey};

impl Ops {
    /// In Prometheus's text format.
    pub async fn metrics(&self) -> Result<String> {
        let (metadata, report) = (self.metadata.snapshot(), self.own_report().await?);
        let mut scrape = Scrape::default();
        let labels = [("version", report.host.version.as_str()), ("node", &self.membership.own().name)];
        scrape.gauge("build_info", "The node's name and release", &labels, 1.0);
        let is_controller = metadata.controller.as_ref() == Some(self.id());
        scrape.gauge("controller", "1 if this node is the controller", &[], is_controller.into());
        if metadata.is_clustered() {
            scrape.gauge("etcd_reachable", "1 if this node's lease is current", &[], report.reaches_etcd.into());
        }
        of_host(&report.host, &mut scrape);
        of_node(&report, &mut scrape);
        of_copies(&report.shards, &metadata, &mut scrape);
        of_cluster(
            &Survey::new(metadata, [(self.id().clone(), Ok(report.holdings()))]),
            self.control_health(),
            &mut scrape,
        );
        shardfold_metrics::encode(scrape).map_err(|error| Error::internal(error.to_string()))
    }
}

fn of_host(host: &HostReport, scrape: &mut Scrape) {
    scrape.counter("process_cpu_seconds", "CPU time, user and system", &[], host.process_cpu_millis as f64 / 1000.0);
    for (name, help, value) in [
        ("process_uptime_seconds", "Time since the node started", Some(host.uptime_millis / 1000)),
        ("process_resident_memory_bytes", "Resident memory, with mapped segments", Some(host.resident_bytes)),
        ("process_virtual_memory_bytes", "Virtual memory", Some(host.virtual_bytes)),
        ("process_open_fds", "Open files and sockets", host.open_files),
        ("process_max_fds", "The limit on open files and sockets", host.max_open_files),
        ("disk_size_bytes", "The size of the data directory's file system", Some(host.disk.total)),
        ("disk_available_bytes", "Room left for the data directory", Some(host.disk.available)),
    ] {
        if let Some(value) = value {
            scrape.gauge(name, help, &[], value as f64);
        }
    }
}

fn of_node(report: &NodeReport, scrape: &mut Scrape) {
    for (pool, usage) in report.pools() {
        scrape.gauge("memory_used_bytes", "Use of a part of --memory", &[("pool", pool)], usage.bytes as f64);
        scrape.gauge("memory_limit_bytes", "The size of a part of --memory", &[("pool", pool)], usage.limit as f64);
    }
    scrape.gauge("tasks", "Requests in progress", &[], report.tasks as f64);
    scrape.gauge("search_contexts", "Views that searches and scrolls hold", &[], report.shards.search_contexts as f64);
    scrape.gauge("merges", "Merges in progress", &[], report.figures().activity.merges.current as f64);
}

fn of_copies(report: &ShardsReport, metadata: &Metadata, scrape: &mut Scrape) {
    let count = |is: fn(&CopyState) -> bool| report.copies.iter().filter(|copy| is(&copy.state)).count();
    for (state, count) in [
        ("started", count(|state| *state == CopyState::Started)),
        ("starting", count(|state| *state == CopyState::Starting)),
        ("failed", count(|state| matches!(state, CopyState::Failed(_)))),
    ] {
        scrape.gauge("shards", "Copies of shards on this node", &[("state", state)], count as f64);
    }
    let lag = report.copies.iter().map(|copy| copy.figures.lag).max().unwrap_or(0);
    let help = "The most operations that a copy here does not know every in-sync copy to hold";
    scrape.gauge("replication_lag_operations", help, &[], lag as f64);

    let names: HashMap<_, _> = metadata.indices.values().map(|index| (&index.definition.uuid, index.name())).collect();
    for copy in &report.copies {
        let (Some(index), figures) = (names.get(&copy.index_uuid), copy.figures) else { continue };
        for (name, help, value) in [
            ("index_documents", "Documents in this node's copies", figures.docs),
            ("index_segments", "Segments of this node's copies", figures.segments),
            ("index_disk_bytes", "Segments and logs of this node's copies", figures.disk_bytes),
        ] {
            scrape.gauge(name, help, &[("index", index)], value as f64);
        }
    }
}

fn of_cluster(survey: &Survey, control: Health, scrape: &mut Scrape) {
    let metadata = &survey.metadata;
    let health: Health = metadata.indices.values().map(|index| survey.health(index)).chain([control]).sum();
    for (name, status) in Status::NAMED {
        scrape.gauge(
            "cluster_status",
            "1 for the cluster's health",
            &[("status", name)],
            (health.status == status).into(),
        );
    }
    for (state, count) in [
        ("started", health.active - health.relocating),
        ("relocating", health.relocating),
        ("initializing", health.initializing),
        ("unassigned", health.unassigned),
    ] {
        scrape.gauge("cluster_shards", "Copies of shards in the cluster", &[("state", state)], count as f64);
    }
    scrape.gauge("cluster_nodes", "Live nodes", &[], metadata.live_members().count() as f64);
}
