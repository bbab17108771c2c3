.PHONY: bench-queries

bench-queries: ## Time one pool's state at 1M and 10M changeset rows, in both databases (10 GB of disk; TESTFLAGS=-rows=N)
	go test ./dev/querytest -run '^$$' -bench PoolState -benchtime 1x -timeout 1h $(TESTFLAGS)
