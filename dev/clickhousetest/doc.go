// Package clickhousetest tests what is particular to loading into ClickHouse,
// against a real server: its tables and views, and the leases and fences that
// stand in for transactions.
package clickhousetest
