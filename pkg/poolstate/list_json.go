package poolstate

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	poolExample = `{"protocol":"v2","id":"0x…","token0":"0x…","token1":"0x…"}`
	oneALine    = "each line must be one object like " + poolExample + ", unless the file's name ends in .json or .csv"
)

// ParsePools reads a list of pools: one JSON object on each line, of at most
// 64 KiB, with protocol, id (or pool), token0 and token1, and perhaps fee,
// tick_spacing and hooks. Other keys are ignored, and a pool that is listed twice
// is returned once. An error names its line.
func ParsePools(r io.Reader) ([]Pool, error) {
	var list poolList
	lines := bufio.NewScanner(asUTF8(r))
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		var text poolText
		if err := json.Unmarshal(line, &text); err != nil {
			return nil, fmt.Errorf("line %d: %w; %s", number, err, oneALine)
		}
		if err := list.add(text); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is longer than 64 KiB; %s", number, oneALine)
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", number, err)
	}
	return list.pools, nil
}

// ParsePoolsJSON reads the objects of [ParsePools] from JSON of any layout: in an
// array, or one after another, as tools also save them under the name .json.
func ParsePoolsJSON(r io.Reader) ([]Pool, error) {
	var list poolList
	values := json.NewDecoder(asUTF8(r))
	for number := 1; ; {
		var entries jsonEntries
		err := values.Decode(&entries)
		if errors.Is(err, io.EOF) {
			return list.pools, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%w; it must be an array of objects like %s", atByte(err), poolExample)
		}
		for _, text := range entries {
			if err := list.add(text); err != nil {
				return nil, fmt.Errorf("entry %d: %w; each must be like %s", number, err, poolExample)
			}
			number++
		}
	}
}

// atByte adds the place of a syntax error, which its own text leaves out.
func atByte(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("byte %d: %w", syntax.Offset, err)
	}
	return err
}

// jsonEntries is an array of pools, or one alone.
type jsonEntries []poolText

func (e *jsonEntries) UnmarshalJSON(value []byte) error {
	if value[0] == '[' {
		return json.Unmarshal(value, (*[]poolText)(e))
	}
	*e = make(jsonEntries, 1)
	return json.Unmarshal(value, &(*e)[0])
}

// optionalText is empty for a JSON value that is no string. Beside an id, a key
// named pool may hold anything.
type optionalText string

func (t *optionalText) UnmarshalJSON(value []byte) error {
	if value[0] != '"' {
		return nil
	}
	return json.Unmarshal(value, (*string)(t))
}
