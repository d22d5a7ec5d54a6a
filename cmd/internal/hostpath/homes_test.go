package hostpath

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHomesAreThoseOfPeopleAndTheCaller(t *testing.T) {
	const passwd = `root:x:0:0::/root:/bin/sh
bin:x:2:2::/bin:/bin/false
ci:x:110:110::/var/lib/ci:/bin/sh
ada:x:1000:1000::/data/ada:/bin/sh
nobody:x:65534:65534::/:/bin/false
broken`
	require.Equal(t, []string{"/root", "/var/lib/ci", "/data/ada"}, homesIn(passwd, 110))
}
