//! Snapshots of everything, of which the last two are kept.

use std::time::Duration;

use serde_json::json;

use super::{Activity, Site};

pub struct Backups {
    latest: u64,
}

impl Backups {
    pub fn prepare(site: &Site) -> Self {
        site.admin(0).put("/_snapshot/vault", &json!({"type": "fs", "settings": {"location": "vault"}}));
        Self { latest: 0 }
    }
}

impl Activity for Backups {
    fn period(&self) -> Duration {
        Duration::from_secs(20)
    }

    fn step(&mut self, site: &Site, number: u64) {
        let path = format!("/_snapshot/vault/s{number}?wait_for_completion=true");
        let snapshot = &site.admin(number).put(&path, &json!({}))["snapshot"];
        // Retention may delete an index before it is copied.
        let mut failures = snapshot["failures"].as_array().unwrap().iter();
        assert!(failures.all(|failure| failure["index"].as_str().unwrap().starts_with("events-")), "{snapshot}");
        assert!(snapshot["state"] == "SUCCESS" || snapshot["state"] == "PARTIAL", "{snapshot}");
        if let Some(old) = number.checked_sub(2) {
            site.admin(number).delete(&format!("/_snapshot/vault/s{old}"));
        }
        self.latest = number;
    }

    fn check(&mut self, site: &Site) -> String {
        let restore = json!({"indices": "accounts", "rename_pattern": ".+", "rename_replacement": "restored"});
        site.admin(0).post(&format!("/_snapshot/vault/s{}/_restore?wait_for_completion=true", self.latest), &restore);
        let count = |index| site.reader(0).get(&format!("/{index}/_count?q=is_permanent:true"))["count"].take();
        assert_eq!(count("restored"), count("accounts"));
        format!("{} snapshots, the last of them restored", self.latest + 1)
    }
}
