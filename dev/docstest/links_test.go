package docstest

import (
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

var (
	checkout = os.DirFS(root)

	codeBlock = regexp.MustCompile("(?ms)^```.*?^```")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^a-z0-9 _-]`)
	// A link with a colon has a scheme, and leads out of the checkout.
	link = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	// Code names a page by its path. A heading follows after a #, or in parentheses after a comma.
	mention = regexp.MustCompile(`\b(docs/[\w/-]+\.md)(?:#([\w-]+)|, ([A-Z][\w ]*)\))?`)
)

// files lists those of the checkout that match git's patterns, whether or not they are committed yet.
func files(t *testing.T, patterns ...string) []string {
	out, err := exec.Command("git", append([]string{"-C", root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"}, patterns...)...).Output()
	require.NoError(t, err)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
}

func read(t *testing.T, file string) string {
	text, err := fs.ReadFile(checkout, file)
	require.NoError(t, err)
	return string(text)
}

func prose(t *testing.T, page string) string { return codeBlock.ReplaceAllString(read(t, page), "") }

// slug is the anchor that GitHub gives a heading.
func slug(title string) string {
	return strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func assertLeadsSomewhere(t *testing.T, from, target, anchor string) {
	t.Helper()
	if _, err := fs.Stat(checkout, target); !assert.NoError(t, err, from) || anchor == "" {
		return
	}
	var anchors []string
	for _, title := range heading.FindAllStringSubmatch(prose(t, target), -1) {
		anchors = append(anchors, slug(title[1]))
	}
	assert.Contains(t, anchors, anchor, "%s names a heading of %s", from, target)
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	links := 0
	for _, page := range files(t, "*.md") {
		for _, found := range link.FindAllStringSubmatch(prose(t, page), -1) {
			target := page
			if found[1] != "" {
				target = path.Join(path.Dir(page), found[1])
			}
			assertLeadsSomewhere(t, page, target, found[2])
			links++
		}
	}
	require.NotZero(t, links)
}

func TestEveryPageThatIsNamedExists(t *testing.T) {
	headings := 0
	for _, file := range files(t) {
		for _, found := range mention.FindAllStringSubmatch(read(t, file), -1) {
			assertLeadsSomewhere(t, file, found[1], found[2]+slug(found[3]))
			if found[3] != "" {
				headings++
			}
		}
	}
	require.NotZero(t, headings, "messages name headings in a form that this test does not know")
}
