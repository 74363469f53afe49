//go:build linux && cgo

package live

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

// server starts a policy for each connection. A process connects once for each device that it uses.
type server struct {
	listener *net.UnixListener
	options  Options
	refuse   func(reason error)
	// serving is closed at the first connection for a policy.
	serving    chan struct{}
	markActive func()
	handlers   sync.WaitGroup

	lock  sync.Mutex
	pools []Pool
	open  map[*net.UnixConn]bool
}

func listen(path string, options Options, refuse func(error)) (*server, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	s := &server{listener: listener, options: options, refuse: refuse, serving: make(chan struct{}), open: map[*net.UnixConn]bool{}}
	s.markActive = sync.OnceFunc(func() { close(s.serving) })
	s.handlers.Go(s.accept)
	return s, nil
}

func (s *server) accept() {
	for {
		connection, err := s.listener.AcceptUnix()
		if err != nil {
			return
		}
		s.locked(func() { s.open[connection] = true })
		s.handlers.Go(func() {
			s.handle(connection)
			s.locked(func() { delete(s.open, connection) })
			_ = connection.Close()
		})
	}
}

func (s *server) locked(action func()) {
	s.lock.Lock()
	defer s.lock.Unlock()
	action()
}

func (s *server) handle(connection *net.UnixConn) {
	line, _ := bufio.NewReader(connection).ReadString('\n')
	if reason, refused := strings.CutPrefix(line, "refused "); refused {
		s.refuse(errors.New(strings.TrimSpace(reason)))
		return
	}
	if line != "channel\n" {
		return // the process was killed
	}
	s.markActive()
	c, err := offerChannel(connection, s.options)
	if err != nil {
		s.options.Warn(fmt.Sprintf("cannot share memory with a process: %v", err))
		return
	}
	if pool, opened := s.supervise(c, connection); opened {
		s.locked(func() { s.pools = append(s.pools, pool) })
	}
}

// supervise runs the policy until the process closes its socket, as it does by ending or by giving up.
func (s *server) supervise(c *channel, connection io.Reader) (pool Pool, opened bool) {
	session := &session{channel: c, options: s.options}
	ended := make(chan Pool, 1)
	go func() { ended <- session.serve() }()
	_, _ = io.Copy(io.Discard, connection)
	c.hangUp()

	if !c.programGaveUp() {
		select {
		case pool = <-ended:
			pool.Modelled = session.shadow.result(s.options.Patience)
			defer c.close()
			return c.describe(pool), pool.Served != nil || pool.Failure != nil
		case <-time.After(s.options.Patience):
		}
	}
	// The goroutine is left behind, and with it the shared memory.
	pool = c.describe(Pool{Failure: fmt.Errorf("policy %s: it hangs: no answer in %v", s.options.Policy, s.options.Patience)})
	session.warn(pool.Failure)
	return pool, true
}

// close waits for the processes that have outlived the program, since they need their policies, and returns all pools.
func (s *server) close(ctx context.Context) []Pool {
	const grace = 3 * time.Second
	defer context.AfterFunc(ctx, func() {
		s.locked(func() {
			for connection := range s.open {
				_ = connection.Close()
			}
		})
	})()
	defer time.AfterFunc(grace, func() {
		s.options.Warn("the program has ended; waiting for its policies, and for any process that it left running on the GPU")
	}).Stop()
	_ = s.listener.Close()
	s.handlers.Wait()
	slices.SortFunc(s.pools, func(a, b Pool) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.PID, b.PID), cmp.Compare(a.Device, b.Device))
	})
	return s.pools
}
