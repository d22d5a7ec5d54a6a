package hostinfo

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func TestDescribesThisMachine(t *testing.T) {
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	require.NoError(t, err)
	info := Describe()
	assert.Equal(t, eipv1.OperatingSystem_LINUX, info.GetOs())
	assert.Equal(t, strings.TrimSpace(string(release)), info.GetKernelVersion())
	assert.NotEmpty(t, info.GetArchitecture())
}

func TestReadsReleaseAndProcessor(t *testing.T) {
	for line, want := range map[string]string{
		`PRETTY_NAME="Debian \"12\" \$x"`: `Debian "12" $x`,
		"PRETTY_NAME='A = b'\r":           "A = b",
		"PRETTY_NAME=Linux":               "Linux",
		`PRETTY_NAME="`:                   `"`,
		"#PRETTY_NAME=Linux":              "",
	} {
		info := describe(fstest.MapFS{
			"usr/lib/os-release": {Data: []byte("NAME=x\n" + line + "\n")},
			"proc/cpuinfo":       {Data: []byte("model\t: 85\nmodel name\t: Fast: 3 GHz\nmodel name\t: Other\n")},
		}, "", "")
		assert.Equal(t, want, info.GetOsVersion())
		assert.Equal(t, "Fast: 3 GHz", info.GetCpuModel())
	}
}

func TestOddTextStillFitsTheSchema(t *testing.T) {
	odd := "\xff\x1b" + strings.Repeat("é", 300)
	info := describe(fstest.MapFS{"etc/os-release": {Data: []byte("PRETTY_NAME=" + odd)}}, odd, odd)
	assert.Equal(t, "\uFFFD"+strings.Repeat("é", 255), info.GetOsVersion())
	assert.Empty(t, info.GetCpuModel())
	require.NoError(t, wire.ValidateParams(wire.Newest, info))
}
