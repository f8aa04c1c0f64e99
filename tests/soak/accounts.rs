//! One index whose documents are overwritten, updated and deleted, with scrolls and an SQL job on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{Activity, Site};
use crate::support::wait_for;

/// These are never deleted, so every view of the index has each of them once.
const PERMANENT: u64 = 600;
const REGIONS: u64 = 3;
/// Others get new ids, and are deleted in their turn.
const TRANSIENT: u64 = 100;
const CHANGES_PER_STEP: usize = 20;
const STEPS_PER_SCROLL: u64 = 10;
const JOB_MILLIS: usize = 2_000;

pub struct Accounts {
    rng: StdRng,
    stored: BTreeMap<u64, Value>,
    next_id: u64,
    first_run: i64,
}

impl Accounts {
    pub fn prepare(site: &Site) -> Self {
        let (admin, keyword) = (site.admin(0), json!({"type": "keyword"}));
        let mappings = json!({"properties": {"region": keyword, "session": keyword}});
        admin.put("/accounts", &json!({"settings": {"number_of_shards": 3}, "mappings": mappings}));
        let next_id = PERMANENT + TRANSIENT;
        let mut accounts = Self { rng: StdRng::seed_from_u64(2), stored: BTreeMap::new(), next_id, first_run: 0 };
        let mut body = String::new();
        (0..next_id).for_each(|id| accounts.overwrite(id, &mut body));
        assert!(admin.request("POST", "/accounts/_bulk?refresh", &body).is_success());

        let query = "SELECT now AS datetime, region AS entity, count(*) AS permanent_accounts
            FROM accounts WHERE is_permanent GROUP BY region";
        let schedule = format!("*/{} * * * * *", JOB_MILLIS / 1000);
        admin.put("/_sql/jobs/census", &json!({"query": query, "schedule": schedule}));
        accounts.first_run = admin.get("/_sql/jobs/census")["next_run"].as_i64().unwrap();
        accounts
    }

    /// Every version brings a new term, which dictionaries must let go of again.
    fn overwrite(&mut self, id: u64, body: &mut String) {
        let account = json!({
            "region": format!("region-{}", id % REGIONS), "is_permanent": id < PERMANENT,
            "session": format!("{:x}", self.rng.random::<u128>()), "balance": 0,
        });
        writeln!(body, "{}\n{account}", json!({"index": {"_id": id.to_string()}})).unwrap();
        self.stored.insert(id, account);
    }

    fn update(&mut self, id: u64, body: &mut String) {
        let balance = self.rng.random_range(0..1000);
        writeln!(body, "{}\n{}", json!({"update": {"_id": id.to_string()}}), json!({"doc": {"balance": balance}}))
            .unwrap();
        self.stored.get_mut(&id).unwrap()["balance"] = balance.into();
    }

    fn replace_oldest_transient(&mut self, body: &mut String) {
        let oldest = self.next_id - TRANSIENT;
        writeln!(body, "{}", json!({"delete": {"_id": oldest.to_string()}})).unwrap();
        self.stored.remove(&oldest);
        self.overwrite(self.next_id, body);
        self.next_id += 1;
    }

    /// Every run has stored one right row for each region.
    fn check_job(&self, site: &Site) -> usize {
        let last_run = wait_for("a run of the job", || {
            let job = site.admin(0).get("/_sql/jobs/census");
            job["last_run"].as_i64().ok_or(job)
        });
        site.admin(0).delete("/_sql/jobs/census");
        let query = "SELECT time, entity, value FROM permanent_accounts WHERE time BETWEEN ? AND ? ORDER BY 1, 2";
        let rows =
            &site.reader(1).post("/_sql", &json!({"query": query, "params": [self.first_run, last_run]}))["rows"];
        let of_run = |time| {
            (0..REGIONS).map(move |region| json!([time, format!("region-{region}"), (PERMANENT / REGIONS) as f64]))
        };
        let expected: Vec<_> = (self.first_run..=last_run).step_by(JOB_MILLIS).flat_map(of_run).collect();
        assert_eq!(*rows, json!(expected));
        expected.len()
    }
}

impl Activity for Accounts {
    fn period(&self) -> Duration {
        Duration::from_millis(400)
    }

    fn step(&mut self, site: &Site, number: u64) {
        let mut body = String::new();
        for _ in 0..CHANGES_PER_STEP {
            let [overwritten, updated] = [(); 2].map(|()| self.rng.random_range(0..PERMANENT));
            self.overwrite(overwritten, &mut body);
            self.update(updated, &mut body);
            self.replace_oldest_transient(&mut body);
        }
        let answer = site.admin(number).request("POST", "/accounts/_bulk", &body);
        assert!(answer.is_success(), "{answer:?}");

        if number.is_multiple_of(STEPS_PER_SCROLL) {
            let ids: Vec<_> = site.scroll("accounts", json!({"term": {"is_permanent": true}})).iter().map(id).collect();
            assert_eq!(ids.len() as u64, PERMANENT);
            assert!(BTreeSet::from_iter(ids).into_iter().eq(0..PERMANENT));
            // A client that never comes back for its next page.
            site.reader(number).get("/accounts/_search?scroll=1s");
        }
    }

    fn check(&mut self, site: &Site) -> String {
        site.admin(0).post("/accounts/_refresh", &json!({}));
        let hits = site.scroll("accounts", json!({"match_all": {}}));
        assert_eq!(hits.len(), self.stored.len());
        assert_eq!(hits.iter().map(|hit| (id(hit), hit["_source"].clone())).collect::<BTreeMap<_, _>>(), self.stored);
        let deleted = self.next_id - PERMANENT - TRANSIENT;
        format!("{} documents as last written, after {deleted} deletes; {} job rows", hits.len(), self.check_job(site))
    }
}

fn id(hit: &Value) -> u64 {
    hit["_id"].as_str().unwrap().parse().unwrap()
}
