"""Sends one of everything through Datadog's own client to HOST:PORT. The metrics share a packet, and so a window."""

import sys

from datadog.dogstatsd.base import DogStatsd

host, port = sys.argv[1].split(":")
client = DogStatsd(host, int(port), namespace="shop", constant_tags=["host:web-1", "env:prod"], disable_telemetry=True)
with client:
    client.increment("errors", 8, tags=["code:500"])
    client.decrement("errors", tags=["code:500"])
    client.gauge("queue", 5)
    client.gauge("queue", -2)
    for user in ["ann", "bob", "ann"]:
        client.set("users", user)
    for value in range(1, 11):
        client.timing("wait", value)
        client.distribution("size", value / 4)
    client.gauge_with_timestamp("stock", 42, 1_500_000_000)
client.event("Deployed", "version 7\nof the caf\N{LATIN SMALL LETTER E WITH ACUTE}", alert_type="success")
client.service_check("db", DogStatsd.CRITICAL, hostname="db-1", message="no answer\nfrom: port")
