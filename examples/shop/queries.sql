-- A purchase whose user or product is in no list still counts, under NULL.
CREATE TEMPORARY VIEW sales AS
SELECT p.user_id, p.price, b.brand, u.province,
       year(p.bought_at) - year(u.birth_date)
         - CASE WHEN month(p.bought_at) * 100 + day(p.bought_at)
                   < month(u.birth_date) * 100 + day(u.birth_date) THEN 1 ELSE 0 END AS age
FROM purchases p
LEFT JOIN users u ON u.id = p.user_id
LEFT JOIN brands b ON b.id = p.product_id;

-- result: totals
SELECT sum(price) AS spending, count(DISTINCT user_id) AS buyers FROM purchases;

-- result: by_age
SELECT age, count(*) AS purchases, sum(price) AS spending
FROM sales GROUP BY age ORDER BY age NULLS LAST;

-- result: by_brand
SELECT brand, count(*) AS purchases, sum(price) AS spending
FROM sales GROUP BY brand ORDER BY spending DESC, brand NULLS LAST;

-- result: by_province
SELECT province, count(*) AS purchases, sum(price) AS spending
FROM sales GROUP BY province ORDER BY spending DESC, province NULLS LAST;
