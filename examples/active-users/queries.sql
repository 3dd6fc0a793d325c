-- A bare `user` can mean the database's own, hence `e.user`.

-- result: totals
SELECT count(DISTINCT e.user) AS active_users, count(DISTINCT day) AS days FROM events e;

-- result: by_day
SELECT day, count(DISTINCT e.user) AS users FROM events e GROUP BY day ORDER BY day;

-- result: by_hour
SELECT day, lpad(CAST(hour AS STRING), 2, '0') || ':00' AS hour, count(DISTINCT e.user) AS users
FROM events e GROUP BY day, e.hour ORDER BY 1, 2;

-- result: by_platform
SELECT platform, count(DISTINCT e.user) AS users
FROM events e GROUP BY platform ORDER BY users DESC, platform NULLS LAST;

-- result: by_browser
SELECT browser, count(DISTINCT e.user) AS users
FROM events e GROUP BY browser ORDER BY users DESC, browser NULLS LAST;

-- result: by_version
SELECT browser, version, count(DISTINCT e.user) AS users
FROM events e GROUP BY browser, version ORDER BY users DESC, browser NULLS LAST, version NULLS LAST;
