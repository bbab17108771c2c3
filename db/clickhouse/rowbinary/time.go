package rowbinary

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"time"
)

const day = 24 * 60 * 60

// The Unix seconds that Date32 and DateTime64 hold: the years 1900 to 2299.
const earliest, latest = -2_208_988_800, 10_413_791_999

// moment cuts off what a type is too coarse for. Only DateTime64 has a precision.
func moment(name string, precision int) Encoder {
	return func(out, text []byte) ([]byte, error) {
		if _, err := strconv.Atoi(string(text)); err == nil && (name == "Date" || name == "Date32") {
			return nil, errors.New("it is no date, such as 2023-11-14") // It could be days, seconds or 20231114.
		}
		t, err := parseTime(text)
		if err != nil {
			return nil, err
		}
		seconds, days := t.Unix(), t.Truncate(24*time.Hour).Unix()/day
		ticks := int64(math.Pow10(precision))
		switch inRange := seconds >= earliest && seconds <= latest; {
		case name == "Date" && days >= 0 && days <= math.MaxUint16:
			return appendWord(out, uint64(days), 2), nil
		case name == "Date32" && inRange:
			return appendWord(out, uint64(days), 4), nil
		case name == "DateTime" && seconds >= 0 && seconds <= math.MaxUint32:
			return appendWord(out, uint64(seconds), 4), nil
		case name == "DateTime64" && inRange && seconds < math.MaxInt64/ticks:
			return appendWord(out, uint64(seconds*ticks+int64(t.Nanosecond())/(1e9/ticks)), 8), nil
		}
		return nil, errRange
	}
}

// parseTime takes Unix seconds or ISO 8601. A time with no zone is in UTC.
func parseTime(text []byte) (time.Time, error) {
	if seconds, err := strconv.ParseInt(string(text), 10, 48); err == nil {
		return time.Unix(seconds, 0), nil
	}
	if whole, fraction, _ := bytes.Cut(text, []byte(".")); allDigits(whole) && allDigits(fraction) {
		seconds, err := strconv.ParseInt(string(whole), 10, 48)
		if err != nil {
			return time.Time{}, errRange
		}
		nanoseconds, _ := strconv.ParseInt((string(fraction) + "00000000")[:9], 10, 64)
		return time.Unix(seconds, nanoseconds), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, string(text)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("it is no time, such as 1700000000 or 2023-11-14T22:13:20Z")
}
