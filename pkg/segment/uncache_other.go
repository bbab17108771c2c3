//go:build !linux

package segment

func (osFile) Uncache() {}
