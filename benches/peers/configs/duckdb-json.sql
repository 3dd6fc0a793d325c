SELECT time, level, trace, "user", http.path, http.status, http.ms, message,
       strftime(time, '%Y-%m-%d-%H') AS hour, service
FROM read_ndjson('{{root}}/spool/*.log', columns = {
  time: 'timestamp', service: 'text', level: 'text', trace: 'text', "user": 'bigint',
  http: 'struct(path text, status int, ms double)', message: 'text' })
