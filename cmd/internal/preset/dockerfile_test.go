package preset

import (
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image"
	"a13n-sandbox/image/store"
)

func TestTheSandboxImagesDockerfileBuildsNatively(t *testing.T) {
	_, err := store.Parse(Base(""))
	require.NoError(t, err)
	p, err := translate(image.Dockerfile, store.Config{Env: []string{"LANG=C", "OWN=kept"}}, nil)
	require.NoError(t, err)
	require.Subset(t, p.config.Env, []string{defaultPath, "LANG=C.UTF-8", "OWN=kept", "A13N_ENVD_EXECUTION_UID=1000"})
	require.NotContains(t, p.config.Env, "LANG=C")
	require.Equal(t, "/workspace", p.config.WorkingDir)
	require.Contains(t, p.steps[1].Script, "useradd --uid "+account)

	for _, unknown := range []string{"USER app", "COPY file /etc/", "ENV A 'b'"} {
		_, err := translate(unknown, store.Config{}, nil)
		require.Error(t, err, unknown)
	}
}

func TestAPresetsVariablesMeanTheSameNatively(t *testing.T) {
	const value = "a \"b\" ${PATH} $x `y` #\t'z' \\"
	made := (&Preset{files: []*file{{Env: map[string]string{"A": value, "B": ""}, Path: []string{`/o$p"t\`}, Script: "true"}}}).recipe()
	p, err := translate(string(made["Dockerfile"]), store.Config{Env: []string{"PATH=/bin"}}, nil)
	require.NoError(t, err)
	require.Subset(t, p.config.Env, []string{"A=" + value, "B=", `PATH=/bin:/o$p"t\`})
}
