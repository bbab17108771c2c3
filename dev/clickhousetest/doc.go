// Package clickhousetest tests what is particular to loading into ClickHouse,
// against a real server: its tables, keys, merges and views. What every database
// must do, such as exactly once, is tested in package dbtest.
package clickhousetest
