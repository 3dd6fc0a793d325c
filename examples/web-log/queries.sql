CREATE TEMPORARY VIEW days AS
SELECT day, coalesce(views, 0) AS views
FROM calendar LEFT JOIN (SELECT day, count(*) AS views FROM page_views GROUP BY day) seen USING (day);

-- result: totals
SELECT CAST(sum(views) AS BIGINT) AS page_views, count(*) AS days, avg(views) AS mean_views_a_day
FROM days;

-- result: by_day
SELECT day, views FROM days ORDER BY day;

-- An address that the database lacks counts under NULL, and takes no place among the top three.
-- result: by_province
SELECT province, count(*) AS views
FROM page_views GROUP BY province ORDER BY views DESC, province NULLS LAST;

-- result: top_provinces
SELECT province, count(*) AS views
FROM page_views WHERE province IS NOT NULL GROUP BY province ORDER BY views DESC, province LIMIT 3;

-- result: top_cities
SELECT city, province, count(*) AS views
FROM page_views WHERE city IS NOT NULL
GROUP BY city, province ORDER BY views DESC, city, province NULLS LAST LIMIT 3;

-- result: top_products
WITH products AS (
  SELECT day, regexp_extract(url, '^[^?#]*/item/([^/?#]+)[.]html([?#]|$)', 1) AS product_id
  FROM page_views
), ranked AS (
  SELECT day, row_number() OVER (PARTITION BY day ORDER BY count(*) DESC, product_id) AS place,
         product_id, count(*) AS views
  FROM products WHERE product_id <> '' GROUP BY day, product_id
)
SELECT * FROM ranked WHERE place <= 5 ORDER BY day, place;
