// Package sqltest loads modules that emit DatabaseChanges into tables that SQL has made, with the real binary and a real PostgreSQL.
package sqltest
