//go:build packages

package mendtest

import (
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/semver"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/pkg/wire"
)

var folder = flag.String("packages", "", "a folder of releases, each called FAMILY-vVERSION.spkg")

var releaseName = regexp.MustCompile(`^(.*)-(v\d.*)\.spkg$`)

// Each release loads a block in turn, and then the one before the last. Only a change of type may stop one.
func TestReleasesAreSteppedThrough(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(*folder, "*.spkg"))
	require.NoError(t, err)
	families := map[string][]string{}
	for _, path := range paths {
		if name := releaseName.FindStringSubmatch(filepath.Base(path)); name != nil {
			families[name[1]] = append(families[name[1]], name[2])
		}
	}
	require.NotEmpty(t, families)
	for family, versions := range families {
		if semver.Sort(versions); len(versions) < 2 {
			continue
		}
		t.Run(family, func(t *testing.T) {
			harness.EachDatabase(t, func(t *testing.T, dsn string) {
				var taken []string
				step := func(version string) {
					if loadBlock(t, dsn, filepath.Join(*folder, family+"-"+version+".spkg"), len(taken)) {
						taken = append(taken, version)
					}
				}
				for _, version := range versions {
					step(version)
				}
				if n := len(taken); n > 1 {
					step(taken[n-2])
					require.Len(t, taken, n+1, "the release before comes back")
					requireSound(t, dsn)
				}
				t.Logf("of %v, it took %v", versions, taken)
			})
		})
	}
}

func loadBlock(t *testing.T, dsn, path string, turn int) bool {
	pkg, err := spkg.Load(t.Context(), path)
	require.NoError(t, err)
	var module string // The last map that it has not imported.
	for _, m := range pkg.Proto().GetModules().GetModules() {
		if m.GetKindMap() != nil && !strings.Contains(m.GetName(), ":") {
			module = m.GetName()
		}
	}
	out, err := pkg.Output(module)
	require.NoError(t, err)
	if out.Type.Name() == "DatabaseChanges" {
		t.Skip("its tables come from SQL")
	}
	root, err := out.Descriptor()
	require.NoError(t, err)
	const first = 30_000_000
	chain := scripted.Start(t, scripted.Options{Head: first + 100, Payload: func(uint64, int) []byte { return oneOfEach(root, 3) }})
	sink := harness.Start(t, "sink", path, module, "-e", chain.Endpoint(), "--dsn", dsn, "-s", fmt.Sprint(first+turn), "-t", "+1", "--allow-additions", "--apply-constraints", "manual")
	if sink.Wait().Success() {
		return true
	}
	require.Regexp(t, `was .* and is now`, sink.Stderr())
	t.Log(filepath.Base(path), "is refused:", sink.Stderr())
	return false
}

// oneOfEach is a message that holds one of each message that it can.
func oneOfEach(m protoreflect.MessageDescriptor, depth int) (message []byte) {
	for field := range descriptor.Each(m.Fields()) {
		if descriptor.HoldsMessages(field) && depth > 0 {
			message = wire.AppendBytes(message, field.Number(), oneOfEach(field.Message(), depth-1))
		}
	}
	return message
}
