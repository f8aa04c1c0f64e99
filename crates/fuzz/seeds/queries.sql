SELECT * FROM plain WHERE keyword = $2 OR integer > ? ORDER BY date DESC LIMIT 3 OFFSET 1
SELECT keyword, count(*), sum(integer), avg(double), min(date) FROM plain GROUP BY keyword ORDER BY 2 DESC LIMIT 2
SELECT integer / 10, floor(double / 0.5), count(DISTINCT ip) FILTER (WHERE boolean) FROM plain GROUP BY 1, 2
SELECT date_trunc('month', date), date_bin(INTERVAL '90 minutes', date), stddev(float) FROM extreme GROUP BY 1, 2
SELECT max(long), sum(integer) * 2, approx_percentile_cont(double, 0.9) FROM extreme WHERE unsigned_long BETWEEN 1 AND 5.5
SELECT CASE WHEN integer < 5 THEN 'low' ELSE 'high' END AS k, approx_distinct(keyword) FROM "pl*" GROUP BY k HAVING count(*) > 0
SELECT _id, object.*, text.raw FROM plain WHERE matches(text, 'quick dog') AND keyword NOT LIKE 'n_r%' AND ip IN ('::1')
SELECT now - 5*MINUTE, previous_quarter + 2*week, today - year, CAST(now AS BIGINT), CAST(1 AS TIMESTAMP), from_millis(7)
SELECT datetime, entity, tags.*, avg(value) FROM cpu WHERE datetime >= '2024-03-09' GROUP BY entity, tags, PERIOD(1 HOUR)
SELECT time, max(value) FROM cpu WHERE time BETWEEN 1709983000000 AND 1709988000000 GROUP BY PERIOD(20 MINUTE, LINEAR, EXTEND, START_TIME)
SELECT datetime, count(*) FROM plain GROUP BY PERIOD(2 DAY, VALUE -1, FIRST_VALUE_TIME, 'America/New_York')
SELECT datetime, sum(integer) FROM extreme WHERE datetime < next_year GROUP BY PERIOD(3 MONTH, END_TIME, PREVIOUS)
SELECT datetime, value FROM cpu WHERE datetime >= '2024-03-09T11:00:00Z' AND datetime < '2024-03-09T13:00:00Z' WITH INTERPOLATE(15 MINUTE, AUTO, OUTER, VALUE 0)
SELECT a.datetime, a.value - b.value FROM cpu a JOIN disk b USING (entity) WITH INTERPOLATE(30 MINUTE, PREVIOUS)
SELECT PERCENTILE(90, value), median(value), entity.label, metric.units, entity.tags.site FROM cpu GROUP BY 3, 4, 5
SELECT name, tags, tag_value(tags, 'site') FROM entities UNION ALL SELECT name, tags, units FROM metrics
SELECT keyword, integer, avg(double) AS mean FROM plain WHERE keyword IN (SELECT keyword FROM plain GROUP BY keyword ORDER BY count(*) DESC LIMIT 2) GROUP BY 1, 2 QUALIFY row_number() OVER (PARTITION BY keyword ORDER BY mean DESC) <= 1
WITH t AS (SELECT DISTINCT integer AS user FROM plain) SELECT -user % 3, repeat('é', user), lpad('a', 4) FROM t
EXPLAIN SELECT tags.core, text FROM cpu WHERE tags.core IS NOT NULL AND date_part('hour', datetime) <> 3
SELECT * FROM read_persisted('view', 'tag', span => '2h', start => previous_month, aggs => '{}')
