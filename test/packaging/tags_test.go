package packaging

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const imageTags = "../../image/packaging/image-tags"

func TestImageTags(t *testing.T) {
	for arguments, want := range map[string]string{
		"refs/heads/main":                             "dev",
		"refs/heads/main v1.2.3":                      "dev",
		"refs/tags/v1.2.3":                            "1.2.3 latest",
		"refs/tags/v0.10.0 v0.9.0 v0.10.0":            "0.10.0 latest",
		"refs/tags/v1.2.3 v1.2.3-rc.1 v2.0.0-rc.1 vv": "1.2.3 latest",
		"refs/tags/v1.9.4 v1.9.3 v1.10.0":             "1.9.4",
		"refs/tags/v1.2.3-rc.1":                       "1.2.3-rc.1",
		"refs/tags/v2.0.0-rc.10 v1.2.3":               "2.0.0-rc.10",
	} {
		tags := output(t, exec.Command(imageTags, strings.Fields(arguments)...))
		require.Equal(t, strings.Fields(want), strings.Split(tags, "\n"), arguments)
	}
}

func TestOtherRefsGetNoImage(t *testing.T) {
	for _, ref := range []string{
		"", "main", "v1.2.3", "refs/heads/topic", "refs/heads/v1.2.3", "refs/tags/main", "refs/pull/1/merge",
		"refs/tags/1.2.3", "refs/tags/v1.2", "refs/tags/v1.2.3.4", "refs/tags/v01.2.3", "refs/tags/v1x2x3",
		"refs/tags/v1.2.3-rc", "refs/tags/v1.2.3-rc1", "refs/tags/v1.2.3-beta.1", "refs/tags/v1.2.3+build", "refs/tags/v1.2.3\nlatest",
	} {
		tags, err := exec.Command(imageTags, ref).Output()
		var failure *exec.ExitError
		require.ErrorAs(t, err, &failure, ref)
		require.Contains(t, string(failure.Stderr), "gets no image", ref)
		require.Empty(t, tags, ref)
	}
}
