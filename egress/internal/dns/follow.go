package dns

import (
	"sync"
	"time"
)

// filesFreshness spares a burst of lookups all but one reading of the files.
const filesFreshness = time.Second

// Follow has r take its configuration from read, whenever that reports a change. Calls of read do not overlap. Follow comes before any lookup.
func (r *Resolver) Follow(read func() (resolvConf, hosts string, changed bool)) {
	var (
		mu     sync.Mutex
		latest = &Resolver{settings: r.settings}
		readAt = time.Now()
	)
	r.latest = func() *Resolver {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) > filesFreshness {
			if resolvConf, hosts, changed := read(); changed {
				latest = NewResolver(resolvConf, hosts)
			}
			readAt = time.Now()
		}
		return latest
	}
}

func (r *Resolver) current() *Resolver {
	if r.latest == nil {
		return r
	}
	return r.latest()
}
