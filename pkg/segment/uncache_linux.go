package segment

import "golang.org/x/sys/unix"

func (f osFile) Uncache() { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) } // It is only advice.
