package poolstate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// builtInSpacings are the fees that every v3 factory is made with, and their tick spacings.
var builtInSpacings = map[int32]int32{500: 10, 3000: 60, 10000: 200}

// parameters returns the zero value unless the text has all that the protocol needs.
func (text poolText) parameters(protocol Protocol) (p Parameters, err error) {
	if protocol == V2 || text.Fee.absent() || protocol == V4 && (text.TickSpacing.absent() || text.Hooks.absent()) {
		return p, nil
	}
	p.Fee, err = text.Fee.number(0, DynamicFee)
	if text.TickSpacing.absent() { // Alone, a fee may be somebody's note, such as 0.3%.
		if p.TickSpacing = builtInSpacings[p.Fee]; !p.Known() {
			return Parameters{}, nil
		}
		return p, nil
	}
	if err != nil || p.Fee > feeScale && (protocol == V3 || p.Fee != DynamicFee) {
		return p, fmt.Errorf("fee: %.80q is no fee in millionths, such as 3000 for 0.3%%: correct it, or leave it out", text.Fee)
	}
	if p.TickSpacing, err = text.TickSpacing.number(1, MaxTickSpacing); err != nil {
		return p, fmt.Errorf("tick_spacing: %w", err)
	}
	if protocol == V4 {
		if err := parseHex(p.Hooks[:], string(text.Hooks)); err != nil {
			return p, fmt.Errorf("hooks: %w", err)
		}
	}
	return p, nil
}

// cell is a value that a list may give as a number or as text, or leave out.
type cell string

func (c *cell) UnmarshalJSON(value []byte) error {
	if value[0] == '"' {
		return json.Unmarshal(value, (*string)(c))
	}
	*c = cell(value)
	return nil
}

// absent knows how the databases write NULL.
func (c cell) absent() bool {
	return slices.Contains([]string{"", "null", `\n`}, strings.ToLower(strings.TrimSpace(string(c))))
}

// number also takes 3000.0, which data frames make of a column that has blanks.
func (c cell) number(least, most int32) (int32, error) {
	whole, fraction, _ := strings.Cut(strings.TrimSpace(string(c)), ".")
	n, err := strconv.ParseInt(whole, 10, 32)
	if err != nil || strings.Trim(fraction, "0") != "" || int32(n) < least || int32(n) > most {
		return 0, fmt.Errorf("%.80q is not a whole number from %d to %d", c, least, most)
	}
	return int32(n), nil
}
