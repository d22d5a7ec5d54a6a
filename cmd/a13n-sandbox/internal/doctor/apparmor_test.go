package doctor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	eipv1 "a13n-sandbox/proto/eip/v1"

	"github.com/stretchr/testify/require"
)

func TestTheAppArmorCommandCanBePastedWhateverThePath(t *testing.T) {
	directory := t.TempDir()
	remedy := profileCommand(directory, []string{"/home/it's $(me)/*é/a13n-sandbox", "/opt/a13n-envd"})
	var table strings.Builder
	require.NoError(t, printTable(&table, &eipv1.FacilityReport{Facilities: []*eipv1.Facility{missing("apparmor", "no profile", remedy), available("next", "row")}}))
	_, pasted, found := strings.Cut(table.String(), "\n\n")
	require.True(t, found, &table)

	// The two programs that would change this machine only print their arguments.
	stubs := `sudo() { sh -c "apparmor_parser() { echo \"\$@\"; }; $3"; }; `
	loaded, err := exec.Command("sh", "-c", stubs+pasted).CombinedOutput()
	require.NoError(t, err, "%s", loaded)
	saved, err := filepath.Glob(directory + "/a13n-sandbox-*")
	require.NoError(t, err)
	require.Len(t, saved, 1)
	require.Equal(t, "--replace "+saved[0]+"\n", string(loaded))
	profile, err := os.ReadFile(saved[0])
	require.NoError(t, err)
	require.Contains(t, string(profile), `"/home/it\x27s\x20\x24\x28me\x29/\x2a\xc3\xa9/a13n-sandbox" flags=(unconfined) {`+"\n  userns,\n}\nprofile a13n-envd-")
}
