package paged

// A privatePool keeps all its pages until its last user releases it, because a
// CUDA graph goes on using the addresses of blocks that were freed in its capture.
type privatePool struct {
	arenas   []*arena
	users    int
	released bool
}

func (s *arenas) privatePool(number uint32) *privatePool {
	if s.private[number] == nil {
		s.private[number] = &privatePool{}
	}
	return s.private[number]
}

func (s *arenas) RetainPool(number uint32, _ string) { s.countUsers(number, 1) }

func (s *arenas) ReleasePool(number uint32) { s.countUsers(number, -1) }

func (s *arenas) countUsers(number uint32, change int) {
	pool := s.privatePool(number)
	pool.users = max(0, pool.users+change)
	pool.released = pool.users == 0
	for _, r := range pool.arenas {
		s.updateMovable(r)
	}
}

func (s *arenas) SetCapturing(capturing bool) { s.capturing = capturing }

// Neither other uses of a pool nor its allocator make a difference here.
func (*arenas) SetOwnAllocator(uint32) {}
func (*arenas) BeginPool()             {}
func (*arenas) EndPool()               {}

func (a *allocator) ReleasePoolCache(number uint32) error {
	if pool := a.privatePool(number); pool.released {
		return a.releaseAll(pool.arenas)
	}
	return nil
}
