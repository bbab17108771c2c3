package codec

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The seconds since 1970 that a google.protobuf.Timestamp may hold: years 1 to 9999.
const (
	minSeconds = -62135596800
	maxSeconds = 253402300799
)

// What ClickHouse's DateTime64 holds, and so every database, in microseconds since 1970: the years 1900 to 2299.
const (
	minUsualTime = -2208988800e6
	maxUsualTime = 10413792000e6 - 1
)

var timestampMessage = func() *message {
	m := &message{name: "google.protobuf.Timestamp", slots: 2}
	m.add(1, &field{slot: 0, wireType: protowire.VarintType})
	m.add(2, &field{slot: 1, wireType: protowire.VarintType})
	return m
}()

// timestamp gives microseconds since 1970, which is as fine as PostgreSQL goes.
func (b *Batch) timestamp(v value) (int64, error) {
	top := b.mark()
	fr, err := b.open(timestampMessage, v, 0)
	if err != nil {
		return 0, err
	}
	seconds, nanos := int64(fr[0].bits), int64(int32(fr[1].bits))
	b.release(top)
	if seconds < minSeconds || seconds > maxSeconds || nanos < 0 || nanos >= 1e9 {
		return 0, fmt.Errorf("%d seconds and %d nanoseconds is no time in the years 1 to 9999: check the module's units", seconds, nanos)
	}
	micros := seconds*1e6 + nanos/1e3
	if !isUsualTime(micros) && !b.place().anySize {
		return 0, fmt.Errorf("%s: emit such times as integers, or %s", unusualTime(micros), b.unboundedHint())
	}
	return micros, nil
}

func isUsualTime(micros int64) bool { return minUsualTime <= micros && micros <= maxUsualTime }

func unusualTime(micros int64) string {
	return time.UnixMicro(micros).UTC().Format(time.RFC3339) + " is outside the years 1900 to 2299"
}
