-- A bare `user` can mean the database's own, hence `e.user`.

-- result: totals
SELECT count(DISTINCT e.user) AS active_users, count(DISTINCT day) AS days
FROM calendar LEFT JOIN events e USING (day, hour);

-- result: by_day
SELECT day, count(DISTINCT e.user) AS users
FROM calendar LEFT JOIN events e USING (day, hour) GROUP BY day ORDER BY day;

-- result: by_hour
SELECT c.day, lpad(CAST(c.hour AS STRING), 2, '0') || ':00' AS hour, count(DISTINCT e.user) AS users
FROM calendar c LEFT JOIN events e ON e.day = c.day AND e.hour = c.hour
GROUP BY c.day, c.hour ORDER BY 1, 2;

-- result: by_platform
SELECT platform, count(DISTINCT e.user) AS users
FROM events e GROUP BY platform ORDER BY users DESC, platform NULLS LAST;

-- result: by_browser
SELECT browser, count(DISTINCT e.user) AS users
FROM events e GROUP BY browser ORDER BY users DESC, browser NULLS LAST;

-- result: by_version
SELECT browser, version, count(DISTINCT e.user) AS users
FROM events e GROUP BY browser, version ORDER BY users DESC, browser NULLS LAST, version NULLS LAST;
