package dbtest

import (
	"flag"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/testdb"
)

func TestMain(m *testing.M) {
	// Much of the time goes into waiting for a stalled process's lock.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	m.Run()
}

// cases are found by the sentence that they test.
type cases map[string]func(*world)

// contract has the cases of the interface's own comment, and of each method's.
var contract = map[string][]cases{
	"Database":      {datasetCases, errorCases},
	"Dialect":       {dialectCases},
	"Close":         {closeCases},
	"Reader":        {readerCases},
	"Query":         {queryCases},
	"DefaultSchema": {defaultSchemaCases},
	"Schemas":       {schemasCases},
	"Read":          {readCases},
	"Update":        {updateCases, tableCases, attemptCases},
	"Drop":          {dropCases},
	"WriteNotes":    {writeNotesCases},
	"ReadNotes":     {readNotesCases},
	"ReadRows":      {readRowsCases},
	"StoreRows":     {storeRowsCases},
	"Apply":         {applyCases, chunkCases},
}

func TestContract(t *testing.T) {
	for name, b := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := testdb.New(t, b.start, testdb.Options{NoSync: true}).Database(t)
			items := compile(t, b.format, itemsProto, itemsPayload)
			for subject, groups := range contract {
				for _, group := range groups {
					for sentence, test := range group {
						t.Run(subject+"/"+sentence, func(t *testing.T) {
							t.Parallel()
							test(newWorld(t, b, dsn, items))
						})
					}
				}
			}
		})
	}
}

func TestTheCasesAreTheSentencesOfTheContract(t *testing.T) {
	comments := interfaceComments(t)
	require.ElementsMatch(t, slices.Collect(maps.Keys(comments)), slices.Collect(maps.Keys(contract)))
	for subject, groups := range contract {
		var tested []string
		for _, group := range groups {
			tested = slices.AppendSeq(tested, maps.Keys(group))
		}
		assert.ElementsMatch(t, sentences(comments[subject]), tested, "A is the comment of %s, and B its cases", subject)
	}
}

// interfaceComments returns the comments of the interface and of its methods, by name.
func interfaceComments(t *testing.T) map[string]string {
	declared := reflect.TypeFor[database]()
	pkg, err := build.Import(declared.PkgPath(), ".", 0)
	require.NoError(t, err)
	comments := map[string]string{}
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, parser.ParseComments)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			decl, ok := node.(*ast.GenDecl)
			if !ok || decl.Tok != token.TYPE {
				continue
			}
			if spec := decl.Specs[0].(*ast.TypeSpec); spec.Name.Name == declared.Name() {
				comments[declared.Name()] = decl.Doc.Text()
				for _, method := range spec.Type.(*ast.InterfaceType).Methods.List {
					comments[method.Names[0].Name] = method.Doc.Text()
				}
			}
		}
	}
	return comments
}

var (
	fullStop = regexp.MustCompile(`\.( |$)`)
	docLink  = regexp.MustCompile(`\[(?:\w+\.)*(\w+)\]`)
)

// sentences returns what a comment promises, with each link as its last name.
func sentences(comment string) (all []string) {
	for paragraph := range strings.SplitSeq(comment, "\n\n") {
		if paragraph = strings.Join(strings.Fields(paragraph), " "); !strings.HasPrefix(paragraph, "The caller") {
			all = append(all, fullStop.Split(docLink.ReplaceAllString(strings.TrimSuffix(paragraph, "."), "$1"), -1)...)
		}
	}
	return all
}
