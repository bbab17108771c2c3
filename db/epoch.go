package db

import "time"

// NextEpoch returns the epoch of the update that follows the one stored. A plain count would go
// back with a restore, and then give out again an attempt that a writer from before still has.
func NextEpoch(stored uint64) uint64 { return max(stored+1, uint64(time.Now().UnixMicro())) }
