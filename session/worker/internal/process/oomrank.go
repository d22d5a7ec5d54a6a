package process

import (
	"os"
	"strconv"
	"strings"
	"sync"
)

// These are values of oom_score_adj. Of processes of similar size, the kernel kills the one with the highest first.
const workerRank, commandRank = 500, 1000

// An OOMRank makes the OOM killer choose a command before its worker, and a worker before the daemon.
// By size alone it would choose the daemon before any of a hundred small processes. A nil OOMRank changes nothing.
type OOMRank struct {
	file    *os.File
	resting string

	mu      sync.Mutex
	forking int
}

// OpenOOMRank must come before this process forbids inspection. It returns nil if the kernel refuses.
func OpenOOMRank() *OOMRank {
	file, err := os.OpenFile("/proc/self/oom_score_adj", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	var text [16]byte
	n, _ := file.Read(text[:])
	inherited, _ := strconv.Atoi(strings.TrimSpace(string(text[:n])))
	r := &OOMRank{file: file, resting: strconv.Itoa(max(inherited, workerRank))}
	_, _ = file.WriteString(r.resting) // on failure the OOM killer goes by size alone
	return r
}

// raise gives this process the rank of a command, for a child to inherit, until lower is called.
// Were it set after the fork, the command's first children could miss it.
func (r *OOMRank) raise() (lower func()) {
	if r == nil {
		return func() {}
	}
	r.count(+1)
	return func() { r.count(-1) }
}

func (r *OOMRank) count(forks int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rank := r.resting
	if r.forking += forks; r.forking > 0 {
		rank = strconv.Itoa(commandRank)
	}
	_, _ = r.file.WriteString(rank)
}
