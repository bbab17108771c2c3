// Package databasetest runs the weir binary against databases as people have them: old ones,
// restricted users, timeouts, triggers, locks, standbys, proxies, and DSNs as they are typed.
package databasetest
