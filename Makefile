FUZZTIME ?= 30s
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
GOLANGCI_LINT_VERSION := 2.15.0

# bin/ may hold the linter, and Debian puts nutcracker, nginx and pgbouncer in /usr/sbin.
export PATH := $(CURDIR)/bin:$(PATH):/usr/sbin

.PHONY: build dist run test test-operate test-faults test-mysql test-clients test-topology test-release test-upgrade soak bench fuzz model lint FORCE

build:
	CGO_ENABLED=0 go build -ldflags "-X lockstep/internal/version.stamped=$(VERSION)" -o bin/lockstep .

dist:
	@.ci/dist dist

# The demo needs nothing but Go. Under `go run`, Ctrl-C would count as a failure.
run: build
	bin/lockstep demo --config config.yaml

# The tests' binary is built once, not by each package. go test replays a result until the file's size or
# time changes, so it is replaced only when its content differs.
bin/test/lockstep-race: RACE = -race
bin/test/lockstep bin/test/lockstep-race: FORCE
	@$(if $(RACE),.ci/install cc)
	go build $(RACE) -buildvcs=false -o $@.next .
	@cmp -s $@.next $@ || cp -f $@.next $@

test test-operate test-faults: export GORACE ?= atexit_sleep_ms=0
test test-operate test-faults: export LOCKSTEP_TEST_BINARY ?= $(CURDIR)/bin/test/lockstep-race
test-mysql test-clients test-topology test-release test-upgrade soak: export LOCKSTEP_TEST_BINARY ?= $(CURDIR)/bin/test/lockstep

# Most end-to-end tests wait more than they compute, so more of them run at once than there are cores.
PARALLEL ?= $(shell expr 2 + $$(getconf _NPROCESSORS_ONLN))

# The parsers' long property tests have one goroutine, and the race detector would only make them ten times slower.
PARSER_TESTS = ADamagedFileIsUsable|CommandsSurviveAnySplitting|TrickledInputCosts|DamagedInputNeverReaches
test: bin/test/lockstep-race
	@.ci/install redis postgres mariadb
	go test -run '$(PARSER_TESTS)' ./internal/config/ ./proxy/internal/wire/
	go test -race -parallel $(PARALLEL) -timeout 30m -skip '$(FAULT_SUITES)|$(PARSER_TESTS)' $$(go list ./... | grep -vxF $(addprefix -e lockstep/,$(OPERATE_SUITES)))

# The operator's commands, triggers, migrations and hosted servers, end to end.
OPERATE_SUITES = test/hosted test/operate test/outside test/schemas
test-operate: bin/test/lockstep-race
	@.ci/install redis postgres mariadb
	go test -race -parallel $(PARALLEL) -timeout 30m $(addprefix ./,$(OPERATE_SUITES))

# Three proxies under load, through each kind of fault in turn.
FAULT_SUITES = UnderEachFault
test-faults: bin/test/lockstep-race
	@.ci/install redis postgres
	go test -race -timeout 30m -run '$(FAULT_SUITES)' ./test/faults/

# MariaDB, or the server that LOCKSTEP_TEST_MYSQLD names: its own tests, and those that are written for each database.
SHARED_TESTS = $(shell awk -f test/mysql/shared.awk test/*/*_test.go)
test-mysql: bin/test/lockstep
	@.ci/install redis postgres mariadb cc
	go test -tags mysql -count=1 -parallel $(PARALLEL) -timeout 30m ./internal/store/mysql/ ./test/mysql/
	@go test -tags mysql -count=1 -parallel $(PARALLEL) -timeout 30m -run 'OnMySQL$(SHARED_TESTS)' $(addprefix ./test/,aside core faults operate outside schemas transactions)

# Real clients and frameworks in other languages. Go's cache cannot see them change.
test-clients: bin/test/lockstep
	@.ci/install redis postgres clients frameworks
	cd test/clients && npm ci --no-audit --no-fund
	go test -tags clients -count=1 -parallel 4 ./test/clients/

# Sentinel, Cluster, nginx and PgBouncer. The tests mostly wait for failovers, so all run at once.
test-topology: bin/test/lockstep
	@.ci/install redis postgres nginx pgbouncer
	go test -tags topology -count=1 -parallel 8 -v ./test/topology/

# The archive, the status page in Chromium, and the alert rules. For pictures: RELEASEFLAGS='-screenshots /tmp -watch 1m'
test-release: bin/test/lockstep
	@.ci/install redis postgres mariadb git chromium promtool
	go test -tags release -count=1 -timeout 30m ./test/release/ $(RELEASEFLAGS)

# Builds each release from the history, so it needs a full clone.
test-upgrade: bin/test/lockstep
	@.ci/install redis postgres git
	go test -tags upgrade -count=1 -parallel 4 -timeout 30m ./test/upgrade/

soak: bin/test/lockstep
	@.ci/install redis postgres mariadb
	go test -tags soak -run Soak -count=1 -timeout 3h -v -p 1 ./test/faults/ ./test/outside/

# For example: make bench BENCHFLAGS='-run Hits -rounds 9 -scale 2'
# go test shows output as it comes only when it is given no package.
bench:
	@.ci/install redis postgres mariadb pgbench nutcracker
	cd test/bench && CGO_ENABLED=0 go test -tags bench -timeout 1h $(BENCHFLAGS)

# go test fuzzes one target at a time.
fuzz:
	@.ci/install redis postgres
	@set -e; for package in $$(go list ./...); do \
		targets=$$(go test -list '^Fuzz' $$package); \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			echo "$$package: $$target"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

model:
	@.ci/install spin cc
	@test/model/check

# env finds the linter in bin/ where an older make would search its original PATH.
lint:
	@.ci/install golangci-lint@$(GOLANGCI_LINT_VERSION)
	@files=$$(gofmt -l .) || exit; [ -z "$$files" ] || { echo "Run gofmt -w on:"; echo "$$files"; exit 1; }
	go vet ./...
	go vet -tags bench,clients,mysql,release,soak,topology,upgrade ./...
	env golangci-lint run ./...
