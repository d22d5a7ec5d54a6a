package usertools

import (
	"path"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheToolListIsWellFormedAndCoversNoLogin(t *testing.T) {
	list, err := readToolList()
	require.NoError(t, err)
	require.NotEmpty(t, list.Tool)
	logins := []string{
		"/.cargo/credentials.toml", "/.local/share/uv/credentials", "/.local/share/keyrings", "/.npmrc", "/.config/gh", "/.ssh",
		"/miniconda3/.condarc", "/.local/share/pnpm/store", "/.m2/settings.xml",
	}
	for _, listed := range list.Tool {
		for _, pattern := range listed.patterns() {
			_, err := path.Match(pattern, "")
			require.NoError(t, err, pattern)
			for _, login := range logins {
				for above := login; above != "/"; above = path.Dir(above) {
					matches, _ := path.Match("/"+pattern, above)
					assert.False(t, matches, "%s shows %s", pattern, login)
				}
			}
		}
		for _, expression := range listed.Settings {
			_, err := regexp.Compile(expression)
			assert.NoError(t, err)
		}
	}
}

func TestALocaleIsSpelledAsTheCLibraryListsIt(t *testing.T) {
	for name, want := range map[string]string{"en_US.UTF-8": "en_US.utf8", "sr_RS.UTF-8@latin": "sr_RS.utf8@latin", "de_DE@euro": "de_DE@euro"} {
		assert.Equal(t, want, normalLocale(name))
	}
}
