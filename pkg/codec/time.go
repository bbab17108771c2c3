package codec

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// The seconds since 1970 that a google.protobuf.Timestamp may hold: years 1 to 9999.
const (
	minSeconds = -62135596800
	maxSeconds = 253402300799
)

var timestampMessage = func() *message {
	m := &message{name: "google.protobuf.Timestamp", slots: 2}
	m.add(1, &field{slot: 0, wireType: protowire.VarintType})
	m.add(2, &field{slot: 1, wireType: protowire.VarintType})
	return m
}()

// timestamp gives microseconds since 1970, which is as fine as PostgreSQL goes.
func (r *reader) timestamp(v value) (int64, error) {
	top := r.mark()
	fr, err := r.open(timestampMessage, v, 0)
	if err != nil {
		return 0, err
	}
	seconds, nanos := int64(fr[0].bits), int64(int32(fr[1].bits))
	r.release(top)
	if seconds < minSeconds || seconds > maxSeconds || nanos < 0 || nanos >= 1e9 {
		return 0, fmt.Errorf("%d seconds and %d nanoseconds is no time in the years 1 to 9999: check the module's units", seconds, nanos)
	}
	return seconds*1e6 + nanos/1e3, nil
}
