package unmap

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// mapPage returns a private, read-only mapping of a file that starts with "a", after writing first to it unless that is zero.
func mapPage(t *testing.T, first byte) []byte {
	path := filepath.Join(t.TempDir(), "page")
	require.NoError(t, os.WriteFile(path, []byte("a"), 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(page)) })
	if first != 0 {
		page[0] = first
	}
	require.NoError(t, unix.Mprotect(page, unix.PROT_READ))
	return page
}

func isMapped(t *testing.T, page []byte) bool {
	pagemap, err := os.Open("/proc/self/pagemap")
	require.NoError(t, err)
	defer pagemap.Close()
	var entry [8]byte
	_, err = pagemap.ReadAt(entry[:], int64(uintptr(unsafe.Pointer(&page[0])))/int64(os.Getpagesize())*8)
	require.NoError(t, err)
	return entry[7]&0x80 != 0 // bit 63
}

func TestOnlyPagesThatTheFileHasAreUnmapped(t *testing.T) {
	clean, changed := mapPage(t, 0), mapPage(t, 'b')
	require.EqualValues(t, 'a', clean[0])
	require.True(t, isMapped(t, clean))
	unmapFiles()
	assert.False(t, isMapped(t, clean))
	assert.Equal(t, "ab", string(clean)+string(changed))
}
