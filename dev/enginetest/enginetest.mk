.PHONY: test-packages

test-packages: ## Set up each .spkg in the folder PACKAGES, and run some of them over the recorded mainnet blocks
	go test -count=1 -v -tags packages -run TestPackages ./dev/enginetest -packages '$(abspath $(PACKAGES))'
