.PHONY: test-upstream

test-upstream: ## Take over from the `substreams` binary that UPSTREAM_SUBSTREAMS names, and hand back to it
	go test -count=1 -v -tags upstream -run TestUpstream ./dev/adopttest
