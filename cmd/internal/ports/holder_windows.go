package ports

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/windows"
)

// Windows does not tell who has a file open, so another beside it does.
const pidSuffix = ".pid"

// hold makes this process the [holder] of lock, for as long as it has that open for writing.
func hold(lock *os.File) error {
	return os.WriteFile(lock.Name()+pidSuffix, []byte(strconv.Itoa(os.Getpid())), 0o600)
}

// holder returns the PID of the relay that has the lock at path, or zero.
func holder(path string) int {
	wide, _ := windows.UTF16PtrFromString(path) // nil opens nothing
	handle, err := windows.CreateFile(wide, windows.GENERIC_READ, windows.FILE_SHARE_READ|windows.FILE_SHARE_DELETE, nil, windows.OPEN_EXISTING, 0, 0)
	if err == nil {
		_ = windows.CloseHandle(handle) // it is open
	}
	if !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return 0
	}
	text, _ := os.ReadFile(path + pidSuffix) // a relay that is starting has none yet
	pid, _ := strconv.Atoi(string(text))
	return pid
}

// forgetHolder comes before a new relay, which must not be taken for a process that has since got the last one's PID.
func forgetHolder(path string) { _ = os.Remove(path + pidSuffix) }
