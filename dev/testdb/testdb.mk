.PHONY: test-versions

database_tests = $(addprefix ./dev/,clickhousetest databasetest dbtest e2e fixtures querytest rows soak sqltest testdb)

test-versions: ## Run the database tests on the oldest and the newest servers that Weir supports
	WEIR_TEST_POSTGRES_VERSION=14 WEIR_TEST_CLICKHOUSE_VERSION=25.8 go test -count=1 -timeout 30m $(TESTFLAGS) $(database_tests)
	WEIR_TEST_POSTGRES_VERSION=18 WEIR_TEST_CLICKHOUSE_VERSION=26.7 go test -count=1 -timeout 30m $(TESTFLAGS) $(database_tests)
