// Package deploytest checks the files in deploy/ with the real tools that read them, and runs
// the commands that they hold as local processes. It needs no container engine and no cluster.
package deploytest
