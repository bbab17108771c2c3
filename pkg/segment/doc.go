// Package segment keeps a stream's encoded rows on disk until a database has them.
//
// A segment is one file: chunks of rows, and a header that says which step of
// the stream they are. A [Spool] is a directory of segments, in the order in
// which they were sealed. One goroutine fills it:
//
//	w, err := spool.Create()
//	err = w.WriteChunk(table, rows, data)
//	entry, err := w.Seal(header) // from here on it survives a power cut
//
// and another drains it:
//
//	entries, err := spool.Oldest(ctx, 1)
//	r, err := spool.Open(entries[0])
//	stored, err := r.ReadChunk(r.Chunks()[0], buf) // [Unpack] gives data back
//	err = spool.Remove(entries...)
//
// A [Sizer] says when to seal. The bytes are specified in docs/formats.md.
package segment
