.PHONY: test-snapshots bench-queries

test-snapshots: ## Compare every state and curve at every block after a snapshot, where `make test` samples
	go test ./dev/querytest -run 'ALoadFromTheMiddle|AReorgAcrossASnapshot' -every-block -timeout 1h

bench-queries: ## Time one pool's state at 1M and 10M changeset rows, in both databases (10 GB of disk; TESTFLAGS=-rows=N)
	go test ./dev/querytest -run '^$$' -bench PoolState -benchtime 1x -timeout 1h $(TESTFLAGS)
