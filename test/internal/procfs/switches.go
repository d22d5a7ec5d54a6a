package procfs

import (
	"fmt"
	"os"
	"strings"
)

// ContextSwitches returns how often the threads of a process have left a CPU, willingly or not.
func ContextSwitches(pid int) (total int64, _ error) {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return 0, err
	}
	for _, thread := range threads {
		var willing, forced int64
		_, counts, _ := strings.Cut(read(pid, "task/"+thread.Name()+"/status"), "\nvoluntary_ctxt_switches:")
		if _, err := fmt.Sscanf(counts, "%d\nnonvoluntary_ctxt_switches: %d", &willing, &forced); err != nil {
			return 0, fmt.Errorf("read the context switches of thread %s: %w", thread.Name(), err)
		}
		total += willing + forced
	}
	return total, nil
}
