package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/astutil"
)

// switchboard joins the package. It lets one build stand for every mutant.
const switchboard = `package ledger

import ("os"; "strconv")

var mutant, _ = strconv.Atoi(os.Getenv("MUTANT"))

func mutated[T any](n int, instead, value T) T {
	if n == mutant {
		return instead
	}
	return value
}
`

// trimmers are the methods that return their receiver with something taken away, or added.
var trimmers = []string{"Minus", "Plus", "Within", "within"}

// mutator rewrites source so that each of its rules can be switched off.
type mutator struct {
	// names has mutant 1 first. A name has no line number, so that it outlives an edit nearby.
	names []string
	// function is the one being rewritten.
	function string
}

// rewrite returns a file in which a mutant can do any one of these:
//
//   - take a condition, or a boolean result, as always true or as always false
//   - leave out one side of an && or an ||
//   - leave out one argument of min or max
//   - leave out one of the trimmers
//   - leave out one assignment, or one call that is made for its effect
func (m *mutator) rewrite(path string) ([]byte, error) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok {
			m.function = f.Name.Name
			if f.Recv != nil {
				m.function = strings.TrimPrefix(source(f.Recv.List[0].Type), "*") + "." + m.function
			}
			m.rewriteFunction(f)
		}
	}
	return []byte(source(file)), nil
}

// rewriteFunction names each mutant on its way down, while the source is still as written, and puts it in on its way up.
func (m *mutator) rewriteFunction(f *ast.FuncDecl) {
	switches := map[ast.Node][]func(ast.Node) ast.Node{}
	number := func(change string) int {
		name := m.function + ": " + change
		for n := 2; slices.Contains(m.names, name); n++ {
			name = fmt.Sprintf("%s: %s (%d)", m.function, change, n)
		}
		m.names = append(m.names, name)
		return len(m.names)
	}
	replace := func(e ast.Expr, instead, change string) {
		n := ast.NewIdent(fmt.Sprint(number(change)))
		switches[e] = append(switches[e], func(e ast.Node) ast.Node {
			return &ast.CallExpr{Fun: ast.NewIdent("mutated"), Args: []ast.Expr{n, ast.NewIdent(instead), e.(ast.Expr)}}
		})
	}
	decide := func(condition ast.Expr) {
		if text := oneLine(condition); text != "true" && text != "false" {
			replace(condition, "false", "never "+text)
			replace(condition, "true", "always "+text)
		}
	}
	decideResults := func(signature *ast.FuncType, body *ast.BlockStmt) {
		if results := signature.Results; results.NumFields() == 1 && source(results.List[0].Type) == "bool" {
			if last, ok := body.List[len(body.List)-1].(*ast.ReturnStmt); ok {
				decide(last.Results[0])
			}
		}
	}

	astutil.Apply(f, func(c *astutil.Cursor) bool {
		switch n := c.Node().(type) {
		case *ast.FuncDecl:
			decideResults(n.Type, n.Body)
		case *ast.FuncLit:
			decideResults(n.Type, n.Body)
		case *ast.IfStmt:
			decide(n.Cond)
		case *ast.SwitchStmt:
			for _, clause := range n.Body.List {
				if conditions := clause.(*ast.CaseClause).List; n.Tag == nil && len(conditions) > 0 {
					decide(conditions[0])
				}
			}
		case *ast.BinaryExpr:
			for _, side := range []ast.Expr{n.X, n.Y} {
				if inner, ok := side.(*ast.BinaryExpr); (n.Op == token.LAND || n.Op == token.LOR) && (!ok || inner.Op != n.Op) {
					replace(side, fmt.Sprint(n.Op == token.LAND), fmt.Sprintf("without %s %s", n.Op, oneLine(side)))
				}
			}
		case *ast.CallExpr:
			if name := source(n.Fun); name == "min" || name == "max" {
				for i, arg := range n.Args {
					replace(arg, source(n.Args[(i+1)%len(n.Args)]), fmt.Sprintf("%s without %s", name, oneLine(arg)))
				}
			}
			if method, ok := n.Fun.(*ast.SelectorExpr); ok && slices.Contains(trimmers, method.Sel.Name) {
				replace(n, source(method.X), "without "+strings.TrimPrefix(oneLine(n), oneLine(method.X)))
			}
		case *ast.AssignStmt:
			for i, value := range n.Rhs {
				if n.Tok == token.ASSIGN && len(n.Lhs) == len(n.Rhs) {
					replace(value, source(n.Lhs[i]), fmt.Sprintf("without %s = %s", oneLine(n.Lhs[i]), oneLine(value)))
				}
			}
		case *ast.ExprStmt:
			unless := ast.NewIdent(fmt.Sprint("mutant != ", number("without "+oneLine(n))))
			switches[n] = append(switches[n], func(s ast.Node) ast.Node {
				return &ast.IfStmt{Cond: unless, Body: &ast.BlockStmt{List: []ast.Stmt{s.(ast.Stmt)}}}
			})
		}
		return true
	}, func(c *astutil.Cursor) bool {
		node := c.Node()
		for _, wrap := range switches[c.Node()] {
			node = wrap(node)
			c.Replace(node)
		}
		return true
	})
}

func source(n ast.Node) string {
	var text bytes.Buffer
	_ = format.Node(&text, token.NewFileSet(), n) // It fails only for a node that is no Go.
	return text.String()
}

func oneLine(n ast.Node) string { return strings.Join(strings.Fields(source(n)), " ") }
