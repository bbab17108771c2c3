.PHONY: mutants

mutants: ## Take each rule of the ledger out in turn, and fail unless the simulation notices
	go run ./dev/mutants
