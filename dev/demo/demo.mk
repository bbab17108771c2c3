.PHONY: demo demo-stop demo-record

demo: build ## Load a recording of the test chain into a throwaway PostgreSQL, and query it
	@go run ./dev/demo start

demo-stop: ## Stop the demo's PostgreSQL, and delete its data
	@go run ./dev/demo stop

demo-record: ## Record the test chain into deploy/demo again
	go run ./dev/demo/record deploy/demo
