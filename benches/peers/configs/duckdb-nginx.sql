SELECT *, strftime(time, '%Y-%m-%d-%H') AS hour
FROM (
  SELECT strptime(f.time, '%d/%b/%Y:%H:%M:%S +0000') AS time, f.ip, f.method, f.uri,
         f.status::int AS status, f.bytes::bigint AS bytes, f.agent
  FROM (
    SELECT regexp_extract(line, '^(\S+) \S+ \S+ \[([^\]]+)\] "(\S+) (\S+) [^"]*" (\d+) (\d+) "[^"]*" "([^"]*)"$',
                          ['ip', 'time', 'method', 'uri', 'status', 'bytes', 'agent']) AS f
    FROM read_csv('{{root}}/spool/*.log', columns = { line: 'text' }, delim = '\t', quote = '',
                  header = false, auto_detect = false)))
