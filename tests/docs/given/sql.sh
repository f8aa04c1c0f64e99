# shellcheck shell=bash
shardfold import docs/events.csv --index events
curl localhost:9200/_series --data-binary @- <<'COMMANDS'
series e:web-1 m:cpu=20 m:raw=1
series e:web-1 m:disk=70 t:mount=/
COMMANDS

printf 'cluster,price\nsmall,0.002\nlarge,0.008\n' >prices.csv
shardfold import prices.csv --index prices
printf 'ts,service,cluster,millis\n%s,search,large,7200000\n' "$(date --utc --iso-8601=seconds)" >usage.csv
shardfold import usage.csv --index usage
curl -X PUT localhost:9200/_persisted/costs/hourly -d '{"index": "usage", "time_field": "ts", "interval": "1h",
  "aggs": {"service": {"terms": {"field": "service"}, "aggs": {
    "cluster": {"terms": {"field": "cluster"}, "aggs": {"total": {"sum": {"field": "millis"}}}}}}}}'
