version: "2"

run:
  build-tags: [bench, clients, mysql, release, soak, topology, upgrade]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - unparam
  settings:
    # Imports run downwards: commands, service, proxy, queue, backend, schema, store, mapping.
    depguard:
      rules:
        proxy:
          files: ["**/proxy/**", "!$test"]
          deny:
            - {pkg: lockstep/internal/cli, desc: imports run downwards}
            - {pkg: lockstep/internal/ops, desc: imports run downwards}
            - {pkg: lockstep/internal/service, desc: imports run downwards}
            - {pkg: lockstep/internal/admin, desc: imports run downwards}
            - {pkg: lockstep/internal/store, desc: the proxy knows no SQL}
        queue:
          files: ["**/queue/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, lockstep/backend$]
        backend:
          files: ["**/backend/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: lockstep/proxy, desc: imports run downwards}
            - {pkg: lockstep/queue, desc: imports run downwards}
            - {pkg: lockstep/internal/cli, desc: imports run downwards}
            - {pkg: lockstep/internal/ops, desc: imports run downwards}
            - {pkg: lockstep/internal/service, desc: imports run downwards}
            - {pkg: lockstep/internal/admin, desc: imports run downwards}
            - {pkg: lockstep/internal/resp, desc: the backend knows no RESP}
        plan:
          files: ["**/backend/internal/plan/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, lockstep/backend/internal/job, lockstep/internal/failure, lockstep/internal/mapping, lockstep/internal/schema, lockstep/internal/store$]
        # Inside proxy and backend, each rule keeps one row of docs/architecture.md from the rows below it.
        proxy-session:
          files: ["**/proxy/internal/**", "!$test", "!**/proxy/internal/session/**"]
          deny:
            - {pkg: lockstep/proxy/internal/session, desc: imports run downwards}
        proxy-connection:
          files:
            - "**/proxy/internal/**"
            - "!$test"
            - "!**/proxy/internal/session/**"
            - "!**/proxy/internal/connection/**"
            - "!**/proxy/internal/hits/**"
            - "!**/proxy/internal/keyspace/**"
            - "!**/proxy/internal/own/**"
            - "!**/proxy/internal/scripting/**"
            - "!**/proxy/internal/writes/**"
          deny:
            - {pkg: lockstep/proxy/internal/connection, desc: imports run downwards}
            - {pkg: lockstep/proxy/internal/hits, desc: imports run downwards}
            - {pkg: lockstep/proxy/internal/keyspace, desc: imports run downwards}
            - {pkg: lockstep/proxy/internal/own, desc: imports run downwards}
            - {pkg: lockstep/proxy/internal/scripting, desc: imports run downwards}
            - {pkg: lockstep/proxy/internal/writes, desc: imports run downwards}
        proxy-txn:
          files:
            - "**/proxy/internal/**"
            - "!$test"
            - "!**/proxy/internal/session/**"
            - "!**/proxy/internal/connection/**"
            - "!**/proxy/internal/hits/**"
            - "!**/proxy/internal/keyspace/**"
            - "!**/proxy/internal/own/**"
            - "!**/proxy/internal/scripting/**"
            - "!**/proxy/internal/writes/**"
            - "!**/proxy/internal/txn/**"
          deny:
            - {pkg: lockstep/proxy/internal/txn, desc: imports run downwards}
        proxy-client:
          files:
            - "**/proxy/internal/**"
            - "!$test"
            - "!**/proxy/internal/session/**"
            - "!**/proxy/internal/connection/**"
            - "!**/proxy/internal/hits/**"
            - "!**/proxy/internal/keyspace/**"
            - "!**/proxy/internal/own/**"
            - "!**/proxy/internal/scripting/**"
            - "!**/proxy/internal/writes/**"
            - "!**/proxy/internal/txn/**"
            - "!**/proxy/internal/client/**"
          deny:
            - {pkg: lockstep/proxy/internal/client, desc: imports run downwards}
        proxy-copies:
          files:
            - "**/proxy/internal/**"
            - "!$test"
            - "!**/proxy/internal/session/**"
            - "!**/proxy/internal/connection/**"
            - "!**/proxy/internal/hits/**"
            - "!**/proxy/internal/keyspace/**"
            - "!**/proxy/internal/own/**"
            - "!**/proxy/internal/scripting/**"
            - "!**/proxy/internal/writes/**"
            - "!**/proxy/internal/txn/**"
            - "!**/proxy/internal/client/**"
            - "!**/proxy/internal/copies/**"
            - "!**/proxy/internal/router/**"
            - "!**/proxy/internal/script/**"
          deny:
            - {pkg: lockstep/proxy/internal/copies, desc: imports run downwards}
            - {pkg: lockstep/proxy/internal/router, desc: imports run downwards}
            - {pkg: lockstep/proxy/internal/script, desc: imports run downwards}
        proxy-command:
          files:
            - "**/proxy/internal/**"
            - "!$test"
            - "!**/proxy/internal/session/**"
            - "!**/proxy/internal/connection/**"
            - "!**/proxy/internal/hits/**"
            - "!**/proxy/internal/keyspace/**"
            - "!**/proxy/internal/own/**"
            - "!**/proxy/internal/scripting/**"
            - "!**/proxy/internal/writes/**"
            - "!**/proxy/internal/txn/**"
            - "!**/proxy/internal/client/**"
            - "!**/proxy/internal/copies/**"
            - "!**/proxy/internal/router/**"
            - "!**/proxy/internal/script/**"
            - "!**/proxy/internal/command/**"
          deny:
            - {pkg: lockstep/proxy/internal/command, desc: imports run downwards}
        backend-check:
          files: ["**/backend/internal/**", "!$test", "!**/backend/internal/check/**"]
          deny:
            - {pkg: lockstep/backend/internal/check, desc: imports run downwards}
        backend-audit:
          files: ["**/backend/internal/**", "!$test", "!**/backend/internal/check/**", "!**/backend/internal/audit/**"]
          deny:
            - {pkg: lockstep/backend/internal/audit, desc: imports run downwards}
        backend-fence:
          files:
            - "**/backend/internal/**"
            - "!$test"
            - "!**/backend/internal/check/**"
            - "!**/backend/internal/audit/**"
            - "!**/backend/internal/fence/**"
            - "!**/backend/internal/aside/**"
          deny:
            - {pkg: lockstep/backend/internal/fence, desc: imports run downwards}
            - {pkg: lockstep/backend/internal/aside, desc: imports run downwards}
        backend-migration:
          files: ["**/backend/internal/{feed,plan,trust,cache,job}/**", "!$test"]
          deny:
            - {pkg: lockstep/backend/internal/migration, desc: imports run downwards}
        backend-feed:
          files:
            - "**/backend/internal/**"
            - "!$test"
            - "!**/backend/internal/check/**"
            - "!**/backend/internal/audit/**"
            - "!**/backend/internal/fence/**"
            - "!**/backend/internal/aside/**"
            - "!**/backend/internal/feed/**"
          deny:
            - {pkg: lockstep/backend/internal/feed, desc: imports run downwards}
        backend-plan:
          files:
            - "**/backend/internal/**"
            - "!$test"
            - "!**/backend/internal/check/**"
            - "!**/backend/internal/audit/**"
            - "!**/backend/internal/fence/**"
            - "!**/backend/internal/aside/**"
            - "!**/backend/internal/feed/**"
            - "!**/backend/internal/plan/**"
            - "!**/backend/internal/trust/**"
          deny:
            - {pkg: lockstep/backend/internal/plan, desc: imports run downwards}
            - {pkg: lockstep/backend/internal/trust, desc: imports run downwards}
        deployments:
          files: ["**/backend/internal/**", "**/proxy/internal/**", "!**/proxy/internal/router/**", "!$test"]
          deny:
            - {pkg: lockstep/internal/topology/cluster, desc: topology.Deployment hides the kind of Redis}
            - {pkg: lockstep/internal/topology/sentinel, desc: topology.Deployment hides the kind of Redis}
        foundations:
          files: ["**/internal/schema/**", "**/internal/store/**", "**/internal/topology/**", "!$test"]
          deny:
            - {pkg: lockstep/proxy, desc: imports run downwards}
            - {pkg: lockstep/queue, desc: imports run downwards}
            - {pkg: lockstep/backend, desc: imports run downwards}
            - {pkg: lockstep/internal/cli, desc: imports run downwards}
            - {pkg: lockstep/internal/ops, desc: imports run downwards}
        store:
          files: ["**/internal/store/**", "!$test"]
          list-mode: lax
          allow: [lockstep/internal/store, lockstep/internal/mapping, lockstep/internal/rawsocket]
          deny:
            - {pkg: lockstep/, desc: imports run downwards}
        topology:
          files: ["**/internal/topology/**", "!$test"]
          list-mode: lax
          allow: [lockstep/internal/topology, lockstep/internal/config, lockstep/internal/health, lockstep/internal/rawsocket]
          deny:
            - {pkg: lockstep/, desc: imports run downwards}
        config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          allow: [lockstep/internal/mapping, lockstep/internal/budget, lockstep/internal/store/connect/dburl]
          deny:
            - {pkg: lockstep/, desc: imports run downwards}
        vocabulary:
          files: ["**/internal/{failure,health,resp,budget,rawsocket,version}/**", "!$test"]
          deny:
            - {pkg: lockstep/, desc: imports run downwards}
        mapping:
          files: ["**/internal/mapping/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/, lockstep/internal/mapping]
        databases:
          files: ["!**/internal/store/**", "!**/internal/ops/demo/**", "!**/examples/**", "!**/test/**", "!$test"]
          deny:
            - {pkg: lockstep/internal/store/postgres, desc: only connect knows which database is in use}
            - {pkg: lockstep/internal/store/sqlite, desc: only connect knows which database is in use}
            - {pkg: lockstep/internal/store/mysql, desc: only connect knows which database is in use}
            - {pkg: github.com/go-sql-driver/mysql, desc: only its store knows a driver}
            - {pkg: github.com/lib/pq, desc: only its store knows a driver}
            - {pkg: modernc.org/sqlite, desc: only its store knows a driver}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
