package segment

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
)

var sample = []rows{{0, 1, "a block"}, {1, 30, strings.Repeat("row", 30)}}

// everyDamage returns file with each bit flipped, cut at each length, zeroed from each offset, and extended.
func everyDamage(file []byte) map[string][]byte {
	cases := map[string][]byte{"extended": slices.Concat(file, []byte{0})}
	for i := range file {
		cases[fmt.Sprint("cut at ", i)] = file[:i]
		if zeroed := slices.Concat(file[:i], make([]byte, len(file)-i)); !bytes.Equal(zeroed, file) {
			cases[fmt.Sprint("zeroed from ", i)] = zeroed
		}
		for bit := range 8 {
			flipped := slices.Clone(file)
			flipped[i] ^= 1 << bit
			cases[fmt.Sprintf("bit %d of byte %d", bit, i)] = flipped
		}
	}
	return cases
}

// withCRC follows docs/formats.md, apart from the code under test.
func withCRC(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

func TestBytesAreAsSpecified(t *testing.T) {
	s := open(t, t.TempDir(), SpoolOptions{})
	w, err := s.Create()
	require.NoError(t, err)
	require.NoError(t, w.WriteChunk(2, 3, []byte("123456789")))
	_, err = w.Seal(&segmentv1.Header{Id: "x"})
	require.NoError(t, err)

	// 0xe3069283 is CRC-32C's published check value, that of "123456789".
	footer, err := hex.DecodeString("0a030a0178" + "120f" + "0802" + "1003" + "1810" + "2009" + "2809" + "35839206e3")
	require.NoError(t, err)
	want := slices.Concat(withCRC([]byte("WEIRSEGM\x02\x00\x00\x00")), []byte("123456789"), withCRC(append(footer, 22, 0, 0, 0)))
	assert.Equal(t, want, readBytes(t, filepath.Join(s.dir, "0000000000000001.weirseg")))
}

func TestEveryDamageIsFoundAndCostsOneSegment(t *testing.T) {
	dir := t.TempDir()
	s := openUnsynced(t, dir, SpoolOptions{Compression: compressed})
	seal(t, s, 0, sample...)
	path := s.segmentPath(seal(t, s, 1, sample...).Sequence)
	seal(t, s, 2, sample...)
	require.NoError(t, s.Close())
	sound := readBytes(t, path)
	chunksEnd := len(sound) - 8 - int(binary.LittleEndian.Uint32(sound[len(sound)-8:]))

	for how, broken := range everyDamage(sound) {
		require.NoError(t, os.WriteFile(path, broken, 0o600))
		var log bytes.Buffer
		s := openUnsynced(t, dir, SpoolOptions{Log: slog.New(slog.NewTextHandler(&log, nil))})
		if len(broken) == len(sound) && bytes.Equal(broken[:16], sound[:16]) && bytes.Equal(broken[chunksEnd:], sound[chunksEnd:]) {
			require.Equal(t, []string{"segment-0", "segment-1", "segment-2"}, ids(s), how)
			_, err := read(s, s.Entries()[1])
			require.ErrorIs(t, err, ErrDamaged, how)
			require.ErrorContains(t, err, path, how)
		} else {
			require.Equal(t, []string{"segment-0", "segment-2"}, ids(s), how)
			require.NoFileExists(t, path, how)
			require.Contains(t, log.String(), path, how)
		}
		require.NoError(t, s.Close())
	}
}

func TestDamageAfterRecoveryIsFound(t *testing.T) {
	s := open(t, t.TempDir(), SpoolOptions{})
	gone, replaced, cut := seal(t, s, 0, sample...), seal(t, s, 1, sample...), seal(t, s, 2, sample...)
	require.NoError(t, os.Rename(s.segmentPath(gone.Sequence), s.segmentPath(replaced.Sequence)))
	r, err := s.Open(cut)
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, os.Truncate(s.segmentPath(cut.Sequence), 20))
	_, err = r.ReadChunk(r.Chunks()[0], nil)
	require.ErrorIs(t, err, ErrDamaged)

	for _, e := range s.Entries() {
		_, err := s.Open(e)
		require.ErrorIs(t, err, ErrDamaged)
		require.NoError(t, s.Remove(e))
	}
	assert.Zero(t, s.Size())
}

func TestNewerFormatIsRefusedAndNothingDeleted(t *testing.T) {
	for name, magic := range map[string]string{"0000000000000003.weirseg": "WEIRSEGM", "owner.weirside": "WEIRSIDE"} {
		dir := t.TempDir()
		for name, content := range map[string][]byte{
			"0000000000000001.weirseg":     []byte("torn"),
			"0000000000000002.weirseg.tmp": nil,
			name:                           append(withCRC([]byte(magic+"\x03\x00\x00\x00")), "another layout"...),
		} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		for range 2 { // the first refusal must not keep the lock
			_, err := OpenSpool(dir, SpoolOptions{})
			require.ErrorIs(t, err, ErrNewerFormat)
			require.NotErrorIs(t, err, ErrDamaged)
			require.ErrorContains(t, err, name)
		}
		assert.Len(t, names(t, dir), 4)
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	foreign := []string{"0000000000000001", "0000000000000001.tmp", "0000000000000001.weirseg.bak", "1.weirseg", "notes.tmp", "notes.weirseg.tmp"}
	for _, name := range append([]string{"0000000000000009.weirseg.tmp", "owner.weirside.tmp"}, foreign...) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("text"), 0o600))
	}
	require.NoError(t, os.Mkdir(filepath.Join(dir, "0000000000000001.weirseg"), 0o700))
	seal(t, open(t, dir, SpoolOptions{}), 0)
	assert.ElementsMatch(t, append(foreign, "0000000000000001.weirseg", "0000000000000002.weirseg", "weir.lock"), names(t, dir))
}

func TestUnpackTrustsNothing(t *testing.T) {
	packed := "\x28\xb5\x2f\xfd\x20\x04\x21\x00\x00rows" // A Zstandard frame of one raw block
	for name, c := range map[string]struct {
		stored      string
		size        uint64
		compression segmentv1.Compression
		want        string
	}{
		"plain, of another size":      {"rows", 5, 0, "wrong size"},
		"packed, of another size":     {packed, 5, compressed, "does not decompress"},
		"packed and cut":              {packed[:11], 4, compressed, "does not decompress"},
		"that would expand to 4 GiB":  {"\xff\xff\xff\xff\x0f", 1<<32 - 1, compressed, "over the limit"},
		"with an unknown compression": {packed, 4, 9, "unknown compression"},
	} {
		chunk := &segmentv1.Chunk{Size: c.size, StoredSize: uint64(len(c.stored)), Checksum: checksum([]byte(c.stored)), Compression: c.compression}
		_, err := Unpack(chunk, []byte(c.stored), nil)
		require.ErrorContains(t, err, c.want, name)
		chunk.Checksum++
		chunk.Size = 4
		_, err = Unpack(chunk, []byte(c.stored), nil)
		require.ErrorIs(t, err, ErrDamaged, name)
	}
}

// FuzzReader also tries each input with its checksums mended, or it would never get past them.
func FuzzReader(f *testing.F) {
	for _, compression := range []segmentv1.Compression{0, compressed} {
		s := open(f, f.TempDir(), SpoolOptions{Compression: compression})
		f.Add(readBytes(f, s.segmentPath(seal(f, s, 0, sample...).Sequence)))
		f.Add(readBytes(f, s.segmentPath(seal(f, s, 1).Sequence)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		checkReadable(t, file)
		if end := len(file) - trailerSize; end >= preambleSize {
			start := max(preambleSize, end-int(binary.LittleEndian.Uint32(file[end:])))
			checkReadable(t, slices.Concat(preamble(segmentMagic), file[preambleSize:start], withCRC(slices.Clone(file[start:end+4]))))
		}
	})
}

func checkReadable(t *testing.T, file []byte) {
	footer, err := readFooter(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		require.True(t, errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewerFormat), err)
		return
	}
	require.NotNil(t, footer.GetHeader())
	for _, c := range footer.GetChunks() {
		stored := slices.Clip(file)[c.GetOffset():][:c.GetStoredSize()] // panics if it lies outside the file
		c.Checksum, c.Size = checksum(stored), min(c.GetSize(), 1<<20)
		if data, err := Unpack(c, stored, nil); err == nil {
			require.Len(t, data, int(c.GetSize()))
		}
	}
}
