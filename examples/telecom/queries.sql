-- An attempt is an HTTP session. Other sessions count in no figure.
CREATE TEMPORARY VIEW attempts AS
SELECT *,
       CASE WHEN interruption = 0
             AND (status BETWEEN 10 AND 15 OR status BETWEEN 32 AND 38 OR status BETWEEN 48 AND 55
                  OR status BETWEEN 199 AND 206 OR status IN (302, 304, 306))
            THEN 1 ELSE 0 END AS accepted
FROM sessions WHERE type_code = 103;

CREATE TEMPORARY VIEW applications AS
SELECT app_type, count(*) AS attempts, sum(accepted) AS accepts, avg(accepted) AS success_ratio,
       coalesce(sum(bytes_up), 0) AS bytes_up, coalesce(sum(bytes_down), 0) AS bytes_down,
       coalesce(sum(retransmissions_up), 0) AS retransmissions_up,
       coalesce(sum(retransmissions_down), 0) AS retransmissions_down,
       avg(CASE WHEN accepted = 1 THEN end_ms - start_ms END) AS mean_delay_ms
FROM attempts GROUP BY app_type;

-- result: totals
SELECT count(*) AS attempts, sum(accepted) AS accepts, avg(accepted) AS success_ratio FROM attempts;

-- result: by_app_type
SELECT * FROM applications ORDER BY app_type NULLS LAST;

-- result: top_five
SELECT app_type, bytes_up, bytes_down, bytes_up + bytes_down AS bytes_total
FROM applications ORDER BY bytes_total DESC, app_type NULLS LAST LIMIT 5;
