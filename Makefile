# `make help` lists the targets. Tools are installed on first use, into ~/.cache/weir.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
TESTFLAGS ?=

go_build = CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$(VERSION)"
# $(call tool,NAME) is the path of a pinned program.
tool = "$$($(CURDIR)/dev/testdb/tool.sh $(1))"
# The plugins that buf runs, as a PATH.
plugins = "$$(dirname $(call tool,protoc-gen-go)):$$(dirname $(call tool,protoc-gen-go-grpc)):$$PATH"

# golangci-lint caches findings by content but stores their paths, so checkouts cannot share a cache.
export GOLANGCI_LINT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weir/lint$(CURDIR)

.PHONY: help build test lint lint-go lint-proto lint-shell lint-yaml generate generate-check clean

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 20

build: ## Build bin/weir, a static binary
	$(go_build) -o bin/weir ./cmd/weir

test: ## Run every test, against throwaway databases (TESTFLAGS go to go test)
	go test -timeout 20m $(TESTFLAGS) ./... ./dev/...

lint: lint-go lint-proto lint-shell lint-yaml ## Run every linter

# golangci-lint runs go vet too. dev/engine is outside the workspace: it needs an older gRPC.
lint-go:
	$(call tool,golangci-lint) run --allow-serial-runners ./... ./dev/...
	cd dev/engine && GOWORK=off $(call tool,golangci-lint) run --allow-serial-runners ./...

lint-proto:
	$(call tool,buf) lint
	$(call tool,buf) format --diff --exit-code

lint-shell:
	git ls-files -z '*.sh' .ci/run | xargs -0 $(call tool,shellcheck)

lint-yaml:
	git ls-files -z '*.yml' '*.yaml' | xargs -0 $(call tool,yamllint) --strict

generate: ## Generate Go from api/proto, and the command reference
	PATH=$(plugins) $(call tool,buf) generate
	go test ./cmd/weir -run CommandReference -update

generate-check: ## Fail if the generated Go is not what api/proto gives
	fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	PATH=$(plugins) $(call tool,buf) generate --output "$$fresh" && \
	diff <(cd "$$fresh" && find api -name '*.pb.go' | sort | xargs sha256sum) \
		<(find api -name '*.pb.go' | sort | xargs sha256sum) || \
	{ echo 'generated code is stale: run make generate' >&2; exit 1; }

clean: ## Remove what build made
	rm -rf bin dist

-include dev/*/*.mk substreams/substreams.mk deploy/*.mk
