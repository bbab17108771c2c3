package cursor_test

import (
	"testing"

	"github.com/streamingfast/opaque"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/cursor"
)

func TestEachFormGivesItsBlockAndFinality(t *testing.T) {
	for plain, final := range map[string]uint64{
		"c1:1:24:b:21:f": 21, "c1:17:24:b:24:b": 24, "c2:1:24:b:30:h": 24, "c3:1:24:b:30:h:20:f": 20, "c3:16:24:b:30:h:20:f": 24,
	} {
		text := opaque.EncodeString(plain)
		c, err := cursor.Parse(" " + text + "\r\n")
		require.NoError(t, err, plain)
		assert.Equal(t, cursor.Cursor{Text: text, Block: 24, Hash: "b", Final: final}, c, plain)
	}
	assert.Equal(t, opaque.EncodeString("c1:17:24:b:24:b"), cursor.AfterFinal(24, "b").Text)
}

func TestWhatIsNoCursorOfAWholeBlockIsRefused(t *testing.T) {
	for _, plain := range []string{"", "c1", "c4:1:24:b:21:f", "c1:2:24:b:21:f", "c1:1:-1:b:21:f", "c1:1:24::21:f", "c3:1:24:b:21:f"} {
		for _, text := range []string{plain, opaque.EncodeString(plain)} {
			_, err := cursor.Parse(text)
			assert.Error(t, err, plain)
		}
	}
}
