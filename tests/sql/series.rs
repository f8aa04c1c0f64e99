use serde_json::json;

use super::{assert_refused, check, columns, plan, send};
use crate::support::Server;

#[test]
fn commands_write_and_overwrite_samples() {
    let server = Server::start();
    send(
        &server,
        "series e:Web-1 m:CPU.Busy=10 m:load=0.5 t:Core=A d:2024-01-01T00:00:00Z\r\n\n\
         series e:web-1 m:cpu.busy=20 t:\"my tag\"=\"a \"\"b\"\"=c\" s:1704067260\n\
         series e:web-2 m:cpu.busy=NaN x:cpu.busy=\"not\nup\" ms:1704067320000",
    );
    send(&server, "series e:WEB-1 t:core=A m:cpu.busy=11 ms:1704067200000");
    assert_eq!(
        columns(&server, "SELECT *, tags.* FROM cpu.busy"),
        ["datetime", "time", "entity", "value", "tags", "tags.core", "tags.my tag"]
    );
    check(
        &server,
        "SELECT datetime, time, entity, value, text, tags, t.tags.* FROM CPU.Busy t ORDER BY time",
        json!([
            ["2024-01-01T00:00:00.000Z", 1_704_067_200_000_i64, "web-1", 11.0, null, "core=A", "A", null],
            [
                "2024-01-01T00:01:00.000Z",
                1_704_067_260_000_i64,
                "web-1",
                20.0,
                null,
                "my tag=a \"b\"\\=c",
                null,
                "a \"b\"=c"
            ],
            ["2024-01-01T00:02:00.000Z", 1_704_067_320_000_i64, "web-2", null, "not\nup", "", null, null],
        ]),
    );
    check(
        &server,
        "SELECT count(*), count(value), avg(value), max(tags.absent) FROM \"cpu.busy\"",
        json!([[3, 2, 15.5, null]]),
    );
    let by_tag =
        "SELECT tags.core, sum(value) FROM cpu.busy WHERE tags.CORE = 'A' AND time >= 1704067200000 GROUP BY tags.core";
    check(&server, by_tag, json!([["A", 11.0]]));
    assert!(!plan(&server, by_tag).contains("ShardScan"));
    let by_tags = "SELECT tags.*, count(*) FROM cpu.busy GROUP BY tags.* ORDER BY 1, 2";
    let groups = json!([["A", null, 1], [null, "a \"b\"=c", 1], [null, null, 1]]);
    assert!(!plan(&server, by_tags).contains("ShardScan"));
    check(&server, by_tags, groups.clone());
    check(&server, "SELECT t.tags.*, count(*) FROM cpu.busy t GROUP BY entity, t.tags.* ORDER BY 1, 2", groups.clone());
    check(&server, by_tags.replace("cpu.busy", "(SELECT tags.* FROM cpu.busy)"), groups);

    send(&server, "series e:a m:fresh=1");
    check(&server, "SELECT count(*) FROM fresh WHERE time BETWEEN now - 1*HOUR AND now", json!([[1]]));
    check(&server, "SELECT tags.*, count(*) FROM fresh GROUP BY tags.*", json!([[1]]));
}

#[test]
fn a_bad_command_stores_nothing() {
    let server = Server::start();
    let tags: String = (0..1025).map(|n| format!(" t:k{n}=v")).collect();
    for (command, words) in [
        ("serie e:a m:b=1", "[serie]"),
        ("series m:b=1", "one [e:]"),
        ("series e:a", "at least one [m:]"),
        ("series e:a m:b=x", "not a number"),
        ("series e:a m:b", "NAME=VALUE"),
        ("series e:a m:b=1 q:1", "[q:]"),
        ("series e:a m:b=1 s:1 ms:2", "one time"),
        ("series e:a m:b=1 d:yesterday", "yesterday"),
        ("series e:\"a m:b=1", "never closed"),
        ("series e:a m:b=1 t:k=a=b", "stray"),
        ("series e:a m:b=1 s:999999999999999", "years"),
        ("entity e:a u:Celsius", "[u:]"),
        ("metric m:b rd:-1", "[retentionDays]"),
        ("metric m:b z:Nowhere", "time zone"),
        (&format!("series e:a m:b=1{tags}"), "1024 tags"),
        (&format!("entity e:a l:{}", "x".repeat(140_000)), "131072 bytes"),
    ] {
        let text = format!("series e:a m:good=1\n{command}");
        assert_refused(&server, "POST /_series", &text, 400, words);
        assert_refused(&server, "POST /_series", &text, 400, "line 2");
    }
    assert_eq!(server.get("/_series/metrics"), json!({"metrics": []}));
}

#[test]
fn descriptions_merge_and_can_be_selected() {
    let server = Server::start();
    send(
        &server,
        "entity e:Web-1 l:\"Web one\" b:true t:Site=SVL t:rack=7\nmetric m:temp u:Celsius min:-40 i:previous t:kind=air",
    );
    send(&server, "entity e:web-1 z:Asia/Tokyo t:rack=\"\" b:\"\"\nseries e:web-1 m:temp=20\nseries e:web-2 m:temp=30");
    let first = json!({"name": "web-1", "label": "Web one", "timeZone": "Asia/Tokyo", "tags": {"site": "SVL"}});
    assert_eq!(server.get("/_series/entities/Web-1"), first);
    assert_eq!(server.get("/_series/entities"), json!({"entities": [first, {"name": "web-2", "tags": {}}]}));
    assert_eq!(
        server.get("/_series/metrics/temp"),
        json!({"name": "temp", "units": "Celsius", "minValue": -40.0, "interpolate": "PREVIOUS", "tags": {"kind": "air"}})
    );
    assert_refused(&server, "GET /_series/metrics/other", "", 404, "no such metric");

    let described = "SELECT entity, entity.label, entity.tags.site, entity.tags, metric.units, metric.minValue, metric.tags.* FROM temp ORDER BY 1";
    check(
        &server,
        described,
        json!([
            ["web-1", "Web one", "SVL", "site=SVL", "Celsius", -40.0, "air"],
            ["web-2", null, null, null, "Celsius", -40.0, "air"]
        ]),
    );
    check(
        &server,
        "SELECT entity.label, max(value) FROM temp WHERE entity.tags.site = 'SVL' GROUP BY entity",
        json!([["Web one", 20.0]]),
    );
    check(
        &server,
        "SELECT name, timeZone, tags.site FROM entities ORDER BY 1",
        json!([["web-1", "Asia/Tokyo", "SVL"], ["web-2", null, null]]),
    );
    check(&server, "SELECT name, units FROM metrics", json!([["temp", "Celsius"]]));
}
