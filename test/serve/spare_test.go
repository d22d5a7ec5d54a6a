//go:build linux

package serve

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// spare returns the name of the one that the server makes ahead, once its daemon has been started.
func (s *server) spare() (name string) {
	s.t.Helper()
	harness.Until(s.t, "there is a spare", func() bool {
		name = strings.Join(s.unlisted(), " ")
		started, _ := filepath.Glob(filepath.Join(s.user.Data(), "sandboxes", name+"-*", "generation-*", "socket"))
		return name != "" && started != nil
	})
	return name
}

// looks returns what a sandbox can find out about itself, with ID for its ID.
func (b box) looks() string {
	return strings.ReplaceAll(b.sh("env | sort; hostname; id; pwd; ulimit -a; find /etc /tmp /workspace | sort; cat /etc/hosts"), b.ID, "ID")
}

func TestASpareIsLikeANewSandbox(t *testing.T) {
	s := newServer(t)
	terms := object{"envVars": object{"OWN": "own"}, "templateID": s.withStart(`echo "$OWN $E2B_SANDBOX_ID" >>/starts`)}
	first, second := s.create(aliceKey, terms), s.create(aliceKey, terms)
	spare := s.spare()
	require.ElementsMatch(t, []string{first.ID, second.ID}, s.made())
	s.call(aliceKey, "GET /sandboxes/"+spare, nil).is(http.StatusNotFound)

	require.NotEqual(t, spare, s.create(aliceKey, object{"templateID": terms["templateID"], "allow_internet_access": false}).ID)
	taken := s.create(bobKey, terms)
	require.Equal(t, spare, taken.ID)
	require.Equal(t, first.looks(), taken.looks())
	require.Equal(t, "own "+spare+"\n", taken.sh("cat /starts"))
	require.Equal(t, []string{spare}, s.listed(bobKey))

	s.kill()
	s.start()
	require.Equal(t, "own "+spare+"\n", box{server: s, ID: spare, Token: taken.Token}.sh("cat /starts"))
}

func TestASparesWaitIsNoPartOfItsLifetime(t *testing.T) {
	const lifetime = 24 * time.Hour
	s := newServer(t)
	s.create(aliceKey, nil)
	s.create(aliceKey, nil)
	spare := s.spare()
	asked := time.Now()
	require.Equal(t, spare, s.create(aliceKey, nil).ID)
	answered := time.Now()

	s.kill()
	s.start()
	s.call(aliceKey, "POST /sandboxes/"+spare+"/timeout", object{"timeout": lifetime.Seconds()}).is(http.StatusNoContent)
	ends := decode[struct{ EndAt time.Time }](s.call(aliceKey, "GET /sandboxes/"+spare, nil).is(http.StatusOK)).EndAt
	require.WithinRange(t, ends, asked.Add(lifetime), answered.Add(lifetime))

	// The daemon ends by the record.
	records, _ := filepath.Glob(filepath.Join(s.user.Data(), "sandboxes", spare+"-*", "record.json"))
	require.Len(t, records, 1)
	record := decode[struct{ Spec struct{ Expires time.Time } }](answer{t: t, body: s.read(records[0])})
	require.WithinRange(t, record.Spec.Expires, ends, ends.Add(time.Minute))
}

func TestASpareHasTodaysImageAndSnapshot(t *testing.T) {
	s := newServer(t)
	terms := object{"templateID": s.withStart("echo old >/version")}
	s.create(aliceKey, terms)
	s.create(aliceKey, terms)
	old := s.spare()
	s.user.Run("image", "pull", s.withStart("echo new >/version"))
	b := s.create(aliceKey, terms)
	require.NotEqual(t, old, b.ID)
	require.Equal(t, "new\n", b.sh("cat /version"))

	// A name passes to another snapshot, and a fork is of the files as they are.
	for _, word := range []string{"first", "second"} {
		b.sh("echo " + word + " >/word")
		s.call(aliceKey, "POST /sandboxes/"+b.ID+"/snapshots", object{"name": "kept"}).is(http.StatusCreated)
		for range 2 {
			require.Equal(t, word+"\n", s.create(aliceKey, object{"templateID": "kept"}).sh("cat /word"))
		}
	}
}

func TestASpareKeepsWithinTheCeilingAndEndsWithItsServer(t *testing.T) {
	s := newServer(t, "--max-sandboxes", "3", "--key-share", "100")
	folders := func() int {
		entries, err := os.ReadDir(filepath.Join(s.user.Data(), "sandboxes"))
		require.NoError(t, err)
		return len(entries)
	}
	s.create(aliceKey, nil)
	s.create(aliceKey, nil)
	s.spare()
	s.kill()
	s.start()
	s.untilSwept()
	require.Equal(t, 2, folders())

	for _, id := range s.listed(aliceKey) {
		s.call(aliceKey, "DELETE /sandboxes/"+id, nil).is(http.StatusNoContent)
	}
	harness.Until(t, "their files have gone", func() bool { return s.unlisted() == nil })
	s.create(aliceKey, nil)
	s.create(aliceKey, nil)
	s.spare()
	s.create(bobKey, object{"allow_internet_access": false})
	require.Empty(t, s.unlisted())
	require.Equal(t, 3, folders())
}
