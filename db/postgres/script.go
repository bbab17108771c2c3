package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

// What a statement's words may say that does not suit a script which runs as one transaction.
var (
	framesTransaction = regexp.MustCompile(`^(BEGIN|START TRANSACTION|COMMIT|END)\b`)
	endsTransaction   = regexp.MustCompile(`^(ABORT|PREPARE TRANSACTION|ROLLBACK( WORK| TRANSACTION)?( AND .*)?$)`)
	copiesFromClient  = regexp.MustCompile(`^COPY .*\bFROM STDIN\b`)
)

// execScript runs a user's SQL in the schema. It goes statement by statement, so that an error has a line.
func execScript(ctx context.Context, tx pgx.Tx, schemaName string, script db.Script) error {
	if at := strings.IndexByte(script.Text, 0); at >= 0 {
		return refuseLine(script, at, "it has a NUL, so it is not a text of SQL")
	}
	if _, err := tx.Exec(ctx, `SELECT set_config('search_path', quote_ident($1), true), set_config('TimeZone', 'UTC', true)`, schemaName); err != nil {
		return err
	}
	for _, s := range splitScript(script.Text) {
		switch {
		case framesTransaction.MatchString(s.words):
			continue
		case endsTransaction.MatchString(s.words):
			return refuseLine(script, s.start, "the script runs as one transaction, which it may not end")
		case copiesFromClient.MatchString(s.words):
			return refuseLine(script, s.start, "only psql reads a COPY's rows from a script, so use INSERT")
		}
		_, err := tx.Conn().PgConn().ExecParams(ctx, s.text, nil, nil, nil, nil).Close()
		if answer, _ := errors.AsType[*pgconn.PgError](err); lasts(err) {
			// The position counts characters, from 1.
			text := []rune(s.text)
			before := text[:min(max(int(answer.Position)-1, 0), len(text))]
			return refuseLine(script, s.start+len(string(before)), reasonOf(answer))
		}
		if err != nil {
			return fmt.Errorf("run %s: %w", script.Name, err)
		}
	}
	// Its settings must reach neither Weir's own statements, nor a pooler's next client.
	_, err := tx.Exec(ctx, `SET CONSTRAINTS ALL IMMEDIATE; RESET ROLE; RESET ALL; SET client_encoding = 'UTF8'; `+preamble(tx.Conn()))
	return err
}

func refuseLine(script db.Script, offset int, why string) error {
	offset = min(offset, len(script.Text))
	before := script.Text[:offset]
	line, _, _ := strings.Cut(script.Text[strings.LastIndexByte(before, '\n')+1:], "\n")
	return ledger.Refusef("%s, line %d (%.200s): %s; nothing was made: mend a copy, which `weir setup --print` gives, and name it with --script",
		script.Name, 1+strings.Count(before, "\n"), strings.TrimSpace(line), why)
}

// scriptStatement is one statement of a script.
type scriptStatement struct {
	// start is the offset of its first token.
	start int
	text  string
	// words are those outside quotes and comments, in upper case.
	words string
}

var (
	// sqlToken matches all but the two that no pattern can: a comment may nest, and dollar quotes end as they begin.
	sqlToken = regexp.MustCompile(`^(?s:--[^\n\r]*|[eE]'(?:[^'\\]|\\.|'')*'?|'[^']*'?|"[^"]*"?|` +
		`([A-Za-z_\x{80}-\x{10ffff}][\w$\x{80}-\x{10ffff}]*)|(\$(?:[A-Za-z_\x{80}-\x{10ffff}][\w\x{80}-\x{10ffff}]*)?\$)|\s+|.)`)
	makesRoutine = regexp.MustCompile(`^CREATE (OR REPLACE )?(FUNCTION|PROCEDURE) `)
)

// nextToken returns the size of the token that text begins with, and the token in upper case if it is a word.
func nextToken(text string) (size int, word string) {
	if strings.HasPrefix(text, "/*") {
		for depth := 0; size < len(text) && (size == 0 || depth > 0); size++ {
			if strings.HasPrefix(text[size:], "/*") {
				depth, size = depth+1, size+1
			} else if strings.HasPrefix(text[size:], "*/") {
				depth, size = depth-1, size+1
			}
		}
		return size, ""
	}
	found := sqlToken.FindStringSubmatch(text)
	if dollars := found[2]; dollars != "" {
		_, rest, _ := strings.Cut(text[len(dollars):], dollars)
		return len(text) - len(rest), ""
	}
	return len(found[0]), strings.ToUpper(found[1])
}

// splitScript cuts at each semicolon outside quotes, comments, parentheses and the body of a routine.
// What is not closed runs on to the end, where the server says what is wrong with it.
func splitScript(script string) (statements []scriptStatement) {
	var words strings.Builder
	start, parentheses, bodies := -1, 0, 0
	end := func(at int) {
		if start >= 0 {
			statements = append(statements, scriptStatement{start, script[start:at], strings.TrimSpace(words.String())})
		}
		words.Reset()
		start = -1
	}
	for at := len(script) - len(strings.TrimPrefix(script, "\ufeff")); at < len(script); {
		size, word := nextToken(script[at:])
		token := script[at : at+size]
		switch {
		case token == ";" && parentheses <= 0 && bodies == 0:
			end(at)
		case strings.TrimSpace(token) == "", strings.HasPrefix(token, "--"), strings.HasPrefix(token, "/*") && strings.HasSuffix(token, "*/"):
		case start < 0:
			start = at
		}
		switch {
		case token == "(":
			parentheses++
		case token == ")":
			parentheses--
		case word == "ATOMIC" && strings.HasSuffix(words.String(), " BEGIN ") && makesRoutine.MatchString(words.String()), word == "CASE" && bodies > 0:
			bodies++
		case word == "END" && bodies > 0:
			bodies--
		}
		if at += size; word != "" {
			words.WriteString(word + " ")
		}
	}
	end(len(script))
	return statements
}
