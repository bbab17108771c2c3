.PHONY: soak fuzz

FAULTS ?= 1000
SEED ?= 1
FUZZTIME ?= 10m

soak: ## Put each database through FAULTS faults, chosen by SEED
	go test -count=1 -timeout 0 -v ./dev/soak -faults $(FAULTS) -seed $(SEED)

fuzz: ## Fuzz the segment reader and the row codecs, for FUZZTIME each
	go test -run '^$$' -fuzz FuzzReader -fuzztime $(FUZZTIME) ./pkg/segment
	go test -run '^$$' -fuzz FuzzEncode -fuzztime $(FUZZTIME) ./pkg/codec
