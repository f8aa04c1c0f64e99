//! A rule comes back from a backup, and its webhook's secrets do not.

use serde_json::json;

use super::{Vault, restore, snapshot};
use crate::support::{assert_matches, wait_for};

#[test]
fn a_restored_rule_asks_for_its_webhook() {
    let vault = Vault::new();
    let (server, other) = (vault.server(), vault.server());
    let webhook = json!({"url": format!("{}/hush", server.url()), "headers": {"x-key": "hush"}});
    let rule = json!({"index": "logs", "time_field": "ts", "window": "1h", "absent_for": "1h", "webhook": webhook});
    server.put("/_rules/r", &rule);
    snapshot(&server, "s", &json!({}));
    restore(&other, "s", &json!({"include_global_state": true}));

    let shown = wait_for("the rule to miss its webhook", || {
        let shown = other.get("/_rules/r");
        if shown["status"]["state"] == "failing" { Ok(shown) } else { Err(shown) }
    });
    assert_matches(&shown["last_error"], &json!({"reason": "$contains:backups do not hold webhooks"}));
    assert_eq!(other.request("PUT", "/_rules/r", &shown["definition"].to_string()).status, 400);
    other.put("/_rules/r", &rule);
    wait_for("the rule to recover", || {
        let shown = other.get("/_rules/r");
        if shown["status"]["state"] == "active" { Ok(()) } else { Err(shown) }
    });
}
