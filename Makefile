.PHONY: app publish dist test conformance bench

# The binary, for `func start`.
app:
	go run ./internal/pack app

publish:
	$(if $(APP),,$(error name the function app: make publish APP=name))
	go run ./internal/pack publish '$(APP)'

dist:
	go run ./internal/pack dist

test:
	go test ./...

# Real engines as judges. Downloads go to $XDG_CACHE_HOME/deltaledger, or ~/.cache/deltaledger.
SEED ?= 1
SPARK ?= 2
DELTARS ?= 20
conformance:
	go test -tags conformance ./internal/testkit/conformance -v -count 1 -timeout 0 -seed $(SEED) -spark $(SPARK) -deltars $(DELTARS)

bench:
	go test ./internal/dev/bench -run Workload -full -v -timeout 1h -bench . -benchtime 21x
	go run ./internal/dev/bench -python "$$(.ci/tool delta-rs)/python" -kernel "$$(.ci/tool kernel)"
