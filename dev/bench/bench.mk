.PHONY: bench

BENCH ?= .
ROWS ?= 2000000
ROUNDS ?= 3

bench: ## Run the benchmarks that BENCH matches, with ROWS rows, ROUNDS times each
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0 ./dev/bench -rows $(ROWS) -rounds $(ROUNDS)
	go test -run '^$$' -bench '$(BENCH)' -count $(ROUNDS) ./pkg/poolstate
