package pod

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sh(t *testing.T, directory, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = directory
	printed, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	return string(printed)
}

func TestAWorkspaceComesBackAsItWas(t *testing.T) {
	const listing = `find . -mindepth 1 \( -type l -printf '%p %U %l\n' -o -printf '%p %y %m %U:%G %n %T@\n' \) | sort; cat hard`
	from, to := t.TempDir(), t.TempDir()
	sh(t, from, `mkdir -p deep/er left; echo content >deep/file; ln deep/file hard; ln -s /nowhere link; touch "$(printf 'not \377 UTF-8')" run
		[ $(id -u) != 0 ] || chown -h 4100:4200 run link deep/er; chmod 4711 run; chmod 1500 deep/er`)
	sh(t, to, "mkdir link; echo old >hard")
	var stream bytes.Buffer
	require.NoError(t, pack(&stream, from, []string{"left"}))
	require.ErrorIs(t, unpack(bytes.NewReader(stream.Bytes()[:stream.Len()-1024]), t.TempDir()), io.ErrUnexpectedEOF)
	require.NoError(t, unpack(&stream, to))
	assert.Equal(t, sh(t, from, "rmdir left; "+listing), sh(t, to, listing))
}

func TestCheckpointsKeepToTheirBudget(t *testing.T) {
	const budget = 1 << 20
	from, kept := t.TempDir(), filepath.Join(t.TempDir(), "checkpoints")
	require.NoError(t, os.WriteFile(filepath.Join(from, "file"), make([]byte, budget*2/3), 0o600))
	require.NoError(t, save(from, filepath.Join(kept, "first"), budget))
	require.ErrorIs(t, save(from, filepath.Join(kept, "second"), budget), errNoRoom)
	assert.Equal(t, "first\n", sh(t, kept, "ls"))
}
