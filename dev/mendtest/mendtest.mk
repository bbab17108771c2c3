.PHONY: test-releases

test-releases: ## Step through the releases of each family of .spkg files in the folder PACKAGES
	go test -count=1 -v -tags packages -run TestReleases ./dev/mendtest -packages '$(abspath $(PACKAGES))'
