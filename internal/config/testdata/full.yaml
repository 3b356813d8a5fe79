# Every setting, away from its default.
listen: 0.0.0.0:7000
admin: off
shutdown_timeout: 1m30s
tls:
  cert: server.crt
  key: /etc/server.key
  client_ca: ../clients.crt
  client_auth: optional
cache:
  url: rediss://cache.test:6379
  topology: standalone
  timeout: 1s
  command_timeout: 1m
  tls:
    ca: ca.crt
    cert: proxy.crt
    key: proxy.key
    server_name: redis.test
database:
  url: postgres://shop@db.test/shop?sslmode=verify-full&sslrootcert=ca.crt
  pool: 5
queue:
  shards: 3
  depth: 10_000
  read_wait: 50 ms
  read_timeout: 3s
  write_timeout: 1.5s
limits:
  value_size: 64MiB
  request_size: 1.5 GB
  arguments: 100
  inline_length: 4096
  connections: 10
  unread_replies: 64MB
scripts: {allow_mixed: yes, timeout: 1s, memory: 8MiB,
  unmapped: [ABABABABABABABABABABABABABABABABABABABAB, MyLib]}

mappings:
  - key: "stock:{id}"
    table: products
    value: stock
    mode: write-through
    ttl: 10m
    missing_ttl: 0
    create: true
    delete: true
  - key: "stock:{id}"
    table: products
    fields: [id, Name]
    mode: read-through
    missing_ttl: 1s
    create: false
    db: 2
  - key: "total:{id}"
    query: SELECT 1 AS id, 2 AS total
    value: total
    mode: read-through
    depends_on:
      - {table: lines, key: {id: order_id}}
      - table: rates

changes: {table: ops.changes, poll: 5ms, max_lag: 3s}
audit: {interval: 0}
pprof: true
log: {format: json, level: warn}
