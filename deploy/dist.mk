.PHONY: dist

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist: ## Build a release archive for each of PLATFORMS, into dist/
	rm -rf dist
	for platform in $(PLATFORMS); do \
		name=weir_$(VERSION)_$${platform/\//_} && mkdir -p dist/$$name && \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} $(go_build) -o dist/$$name/weir ./cmd/weir && \
		git ls-files -z LICENSE '*.md' deploy/demo deploy/k8s deploy/monitoring | xargs -0 tar -c | tar -x -C dist/$$name && \
		tar -czf dist/$$name.tar.gz -C dist $$name && rm -r dist/$$name || exit; \
	done
	cd dist && sha256sum -- *.tar.gz >SHA256SUMS
