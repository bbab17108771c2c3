package poolstate

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// csvSeparators are those that databases write, and spreadsheets in any locale.
	csvSeparators = ",;\t|"
	// csvHeaderWithin is how many bytes of a file are searched for its header, which may follow a title.
	csvHeaderWithin = 64 << 10
)

// csvHeader is the row that names a table's columns.
type csvHeader struct {
	separator rune
	names     []string
	line      int
}

// ParsePoolsCSV reads the pools of [ParsePools] from a table whose header has
// their keys, in any order and letter case. A title above the header, empty rows
// and other columns are ignored. An error names its line.
func ParsePoolsCSV(r io.Reader) ([]Pool, error) {
	text := bufio.NewReaderSize(&anyLineEnd{text: asUTF8(r)}, csvHeaderWithin)
	start, err := text.Peek(csvHeaderWithin)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	header, err := findCSVHeader(string(start))
	if err != nil {
		return nil, err
	}

	var list poolList
	for rows := newCSVReader(text, header.separator); ; {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return list.pools, nil
		}
		if err != nil {
			return nil, err
		}
		line, _ := rows.FieldPos(0)
		// Exports that were joined repeat their header.
		if strings.TrimSpace(strings.Join(row, "")) == "" || slices.Equal(columnNames(row), header.names) {
			continue
		}
		// Above the header there may be a title, and in a sorted file pools.
		if err := list.add(header.pool(row)); err != nil && (line > header.line || header.pool(row).protocol() != 0) {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
}

// anyLineEnd makes LF of CRLF, and of the lone CR that Excel's "CSV (Macintosh)" writes and encoding/csv does not know.
type anyLineEnd struct {
	text    io.Reader
	afterCR bool
}

func (r *anyLineEnd) Read(p []byte) (int, error) {
	n, err := r.text.Read(p)
	kept := p[:0]
	for _, b := range p[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !r.afterCR {
			kept = append(kept, b)
		}
		r.afterCR = b == '\r'
	}
	return len(kept), err
}

func newCSVReader(r io.Reader, separator rune) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma, rows.FieldsPerRecord = separator, -1
	// A tab counts as space, so trimming would drop empty cells.
	rows.TrimLeadingSpace = separator != '\t'
	return rows
}

func findCSVHeader(start string) (csvHeader, error) {
	number := 0
	for line := range strings.Lines(start) {
		number++
		for _, separator := range csvSeparators {
			row, _ := newCSVReader(strings.NewReader(line), separator).Read() // What does not parse is no header.
			if header := (csvHeader{separator, columnNames(row), number}); header.has("token0") {
				return header, header.check()
			}
		}
	}
	return csvHeader{}, errors.New("it has no header: begin it with a row such as protocol,pool,token0,token1")
}

var notInColumnName = strings.NewReplacer(" ", "", "\u00a0", "", "\t", "", "_", "", "-", "")

// columnNames makes "Token 0" token0.
func columnNames(row []string) []string {
	names := make([]string, len(row))
	for i, cell := range row {
		names[i] = strings.ToLower(notInColumnName.Replace(cell))
	}
	return names
}

func (h csvHeader) has(name string) bool { return slices.Contains(h.names, name) }

func (h csvHeader) check() error {
	id := "pool"
	if h.has("id") {
		id = "id"
	}
	for _, name := range []string{"protocol", id, "token0", "token1"} {
		if at := slices.Index(h.names, name); at < 0 || slices.Contains(h.names[at+1:], name) {
			return fmt.Errorf("line %d: the header must have exactly one column %s", h.line, name)
		}
	}
	return nil
}

func (h csvHeader) pool(row []string) poolText {
	value := func(name string) string {
		if at := slices.Index(h.names, name); at >= 0 && at < len(row) {
			return row[at]
		}
		return ""
	}
	return poolText{
		Protocol: value("protocol"), ID: value("id"), Pool: optionalText(value("pool")), Token0: value("token0"), Token1: value("token1"),
		Fee: cell(value("fee")), TickSpacing: cell(value("tickspacing")), Hooks: cell(value("hooks")),
	}
}
