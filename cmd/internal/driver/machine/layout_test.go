package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func decideOnAMachine(w wish) (*layout, error) {
	w.homes = []string{"/", "/data/bo", "/home", "/home/ada", "/home/staff/cy", "/mnt/c/Users/di", "/tmp", "/usr"}
	w.storage, w.temporary = []string{"/mnt"}, "/tmp"
	w.canEnter = func(directory string) bool { return directory != "/locked" }
	w.resolve = func(path string) string { return path }
	return decide(w)
}

func mountsAt(destinations ...string) (mounts []*eipv1.BindMount) {
	for _, destination := range destinations {
		mounts = append(mounts, &eipv1.BindMount{Source: "/source", Destination: destination})
	}
	return mounts
}

func TestWhereTheCommandStartsAndWhatIsOverlaid(t *testing.T) {
	for name, c := range map[string]struct {
		wish      wish
		directory string
		overlays  []string
	}{
		"visible":                 {wish{current: "/src"}, "/src", nil},
		"a home's namesake":       {wish{current: "/homework"}, "/homework", nil},
		"in a home":               {wish{current: "/home/ada/src"}, "/home/ada/src", nil},
		"in /tmp":                 {wish{current: "/tmp/src"}, "/tmp/src", nil},
		"gone":                    {wish{}, temporaryHome, nil},
		"mounted in place":        {wish{current: "/home/ada/src", mounts: mountsAt("/home/ada/src")}, "/home/ada/src", nil},
		"the sandbox's /tmp":      {wish{current: "/src", workdir: "/tmp"}, "/tmp", nil},
		"in the payload":          {wish{current: "/src", payload: true, workdir: "sub"}, "/workspace/sub", nil},
		"root writes":             {wish{current: "/src", write: true}, "/src", []string{"/", "/src"}},
		"root writes at home":     {wish{current: "/home/ada", write: true}, temporaryHome, []string{"/"}},
		"root writes a payload":   {wish{current: "/src", write: true, payload: true}, payloadDirectory, []string{"/", payloadDirectory}},
		"a user writes":           {wish{current: "/home/ada/src", write: true, rootless: true}, "/home/ada/src", []string{"/home/ada/src"}},
		"a user writes a payload": {wish{current: "/home/ada", write: true, rootless: true, payload: true}, payloadDirectory, []string{payloadDirectory}},
		"a mount stays as it is":  {wish{workdir: "/in", write: true, rootless: true, mounts: mountsAt("/in")}, "/in", nil},
	} {
		l, err := decideOnAMachine(c.wish)
		require.NoError(t, err, name)
		assert.Equal(t, c.directory, l.directory, name)
		assert.Equal(t, c.overlays, l.overlays, name)
		assert.Equal(t, []string{"/data/bo", "/home", "/mnt"}, l.neededHidden(), name)
	}
}

func TestLayoutsThatAreRefused(t *testing.T) {
	for cause, w := range map[string]wish{
		"/home/ada is not shown":    {current: "/home/ada", write: true, rootless: true},
		"/home is not shown":        {current: "/home", write: true, rootless: true},
		"dot-folders":               {current: "/home/ada/.ssh", write: true, rootless: true},
		"/home/staff is not shown":  {current: "/home/staff", write: true, rootless: true},
		"/ cannot have an overlay":  {current: "/", write: true, rootless: true},
		"has its own /tmp":          {current: "/tmp", write: true, rootless: true},
		"has its own /run/user":     {current: "/run/user", write: true, rootless: true},
		"/in is not one of":         {workdir: "/in", write: true, archives: true, rootless: true, mounts: mountsAt("/in")},
		`"/home/ada/src" is hidden`: {current: "/home/ada", workdir: "src"},
		`mounted at "/in"`:          {mounts: mountsAt("/in", "/in")},
		`mounted at "/workspace"`:   {payload: true, mounts: mountsAt(payloadDirectory)},
	} {
		_, err := decideOnAMachine(w)
		assert.ErrorContains(t, err, cause)
	}
}

func TestTheCurrentDirectoryIsShownOrElseANoteSaysWhereTheCommandRuns(t *testing.T) {
	for _, current := range []string{
		"/home/ada/src", "/home/ada/src/.github", "/locked/src", "/mnt/c/Users/di/src", "/mnt/d", "/run/media/ada/stick", "/dev/shm/src", "/tmp/x", "/usr",
	} {
		l, err := decideOnAMachine(wish{current: current})
		require.NoError(t, err, current)
		assert.Equal(t, current, l.directory)
		assert.True(t, l.shows(current), current)
		assert.False(t, l.shows("/home/ada/other") || l.shows("/mnt/c/Users/di/other"), current)
		assert.Equal(t, current == "/locked/src", !l.shows("/locked"), "the way is cleared")
		assert.Empty(t, l.notes, current)
	}
	for _, current := range []string{
		"", "/", "/data", "/home", "/home/ada", "/home/ada/.config/gh", "/home/staff", "/locked", "/tmp", "/run/user/1000", "/proc/1",
		"/mnt", "/mnt/c", "/mnt/c/Users/di", "/mnt/c/Users/di/.ssh", "/mnt/c/Users/di/AppData/Roaming",
	} {
		l, err := decideOnAMachine(wish{current: current})
		require.NoError(t, err, current)
		assert.Empty(t, l.mounts, current)
		require.Len(t, l.notes, 1, current)
		assert.Contains(t, l.notes[0], "running in "+l.directory, current)
	}
}
