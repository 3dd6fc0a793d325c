-- Each payment is a document. `words`, from prepare.py, has a row for each word of a description.
CREATE TEMPORARY VIEW terms AS
SELECT description, word, count(*) / sum(count(*)) OVER (PARTITION BY description) AS frequency
FROM words GROUP BY description, word;

-- A word's score is its TF-IDF, summed over the payments.
CREATE TEMPORARY VIEW keywords AS
SELECT row_number() OVER (ORDER BY round(score, 6) DESC, word) AS place, word AS keyword, score
FROM (SELECT word, sum(frequency) * ln(max(documents) / count(*)) AS score
      FROM payments JOIN terms USING (description)
      CROSS JOIN (SELECT count(*) AS documents FROM payments) corpus
      GROUP BY word) scores
ORDER BY place LIMIT 20;

-- A payment counts once, under the best of its keywords.
CREATE TEMPORARY VIEW labelled AS
SELECT year, amount, coalesce(keyword, 'other') AS keyword
FROM payments
LEFT JOIN (SELECT description, min_by(keyword, place) AS keyword
           FROM terms JOIN keywords ON word = keyword GROUP BY description) best USING (description);

-- result: totals
SELECT sum(amount) AS spending, count(DISTINCT customer) AS customers FROM payments;

-- result: by_customer
SELECT customer, sum(amount) AS spending
FROM payments GROUP BY customer ORDER BY spending DESC, customer NULLS LAST;

-- result: by_customer_year
SELECT customer, year, spending
FROM (SELECT customer, year, sum(amount) AS spending,
             sum(sum(amount)) OVER (PARTITION BY customer) AS overall
      FROM payments GROUP BY customer, year) sums
ORDER BY overall DESC, customer NULLS LAST, year;

-- result: keywords
SELECT place, keyword, score FROM keywords ORDER BY place;

-- result: by_keyword
SELECT keyword, sum(amount) AS spending FROM labelled GROUP BY keyword ORDER BY spending DESC, keyword;

-- result: by_keyword_year
SELECT keyword, year, spending
FROM (SELECT keyword, year, sum(amount) AS spending,
             sum(sum(amount)) OVER (PARTITION BY keyword) AS overall
      FROM labelled GROUP BY keyword, year) sums
ORDER BY overall DESC, keyword, year;
