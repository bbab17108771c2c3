package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type scriptedServer struct {
	look      func(n int) (Sighting, error)
	looks     int
	abandoned bool
}

func (s *scriptedServer) Look(context.Context) (Sighting, error) {
	s.looks++
	return s.look(s.looks)
}

func (s *scriptedServer) Abandon(context.Context) { s.abandoned = true }

func idle(int) (Sighting, error) { return Sighting{}, nil }

// Each case reads from a peer that answers after an hour, on a clock that is not real.
func TestOnlyASilentConnectionIsClosed(t *testing.T) {
	for name, c := range map[string]struct {
		look   func(n int) (Sighting, error)
		paused bool
		// closedAfter is 0 if the answer is waited for.
		closedAfter time.Duration
		logged      string
	}{
		"silent": {look: idle, closedAfter: 20 * time.Second, logged: "went silent"},
		"slow":   {look: func(int) (Sighting, error) { return Sighting{Busy: true}, nil }, logged: "still at work"},
		"locked": {look: func(int) (Sighting, error) { return Sighting{Busy: true, Holder: "ann"}, nil }, logged: "waited=10s holder=ann"},
		"slow, and then silent": {
			look:        func(n int) (Sighting, error) { return Sighting{Busy: n <= 30}, nil },
			closedAfter: 320 * time.Second, logged: "went silent",
		},
		"slow link":          {look: func(n int) (Sighting, error) { return Sighting{Progress: fmt.Sprint(n / 2)}, nil }},
		"slow client":        {look: idle, paused: true},
		"no other can reach": {look: func(int) (Sighting, error) { return Sighting{}, errors.New("too many") }, logged: `error="too many"`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				defer time.AfterFunc(time.Hour+time.Second, func() { _, _ = far.Write([]byte{1}) }).Stop()
				socket, server, began := &Socket{Conn: near}, &scriptedServer{look: c.look}, time.Now()
				if c.paused {
					defer socket.Pause()()
				}
				var log strings.Builder
				stop := socket.Watch(server, slog.New(slog.NewTextHandler(&log, nil)))
				_, err := socket.Read(make([]byte, 1))
				stop()

				if c.closedAfter == 0 {
					require.NoError(t, err)
				} else {
					require.ErrorIs(t, err, ErrSilent)
					require.Equal(t, c.closedAfter, time.Since(began))
				}
				require.Equal(t, c.closedAfter > 0, server.abandoned)
				require.Contains(t, log.String(), c.logged)
				require.Less(t, strings.Count(log.String(), "\n"), 10, "a long wait does not flood the log")
			})
		})
	}
}
