package audit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protojson"
	"pgregory.net/rapid"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session"
)

func TestTheFormat(t *testing.T) {
	r := Record{Principal: User("stdio", 7), Session: "s", Action: "file.stat", Target: "/é\"\n\u202e", Result: Allowed, Profile: "none/inherit", Outcome: succeeded}
	assert.Equal(t, `{"time":"2026-01-02T03:04:05.000006Z","principal":"stdio:uid=7","session":"s","action":"file.stat",`+
		`"target":"/é\"\u000a\u202e","policy_result":"allowed","profile":"none/inherit","outcome":"succeeded"}`+"\n",
		string(r.line(time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC))))
}

func TestAnyTextMakesOneShortPrintableLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		piece := rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		text := strings.Repeat(piece, rapid.IntRange(0, 600).Draw(t, "times"))
		line := Record{Principal(text), text, text, text, Result(text), text, Outcome(text), text, text, Principal(text)}.line(time.Now())
		require.LessOrEqual(t, len(line), maxLineBytes)
		require.Equal(t, len(line)-1, strings.IndexFunc(string(line), func(r rune) bool { return !unicode.IsPrint(r) }))
		var fields map[string]string
		require.NoError(t, json.Unmarshal(line, &fields))
		if len(text) < (maxTargetBytes-4*maxNameBytes)/6 {
			require.Equal(t, string([]rune(text)), fields["target"])
		}
	})
}

func TestOnlyWhatTheViewSurelyStoppedIsContained(t *testing.T) {
	restricted := &View{Private: []string{"/work/state"}, Boundary: &eipv1.Boundary{
		Backend: eipv1.Backend_LINUX_MANAGED,
		Sandbox: &eipv1.Sandbox{Mode: &eipv1.Sandbox_Restricted{Restricted: &eipv1.RestrictedSandbox{Grants: []*eipv1.Grant{{Path: "/work"}}}}},
	}}
	managed := &View{Boundary: &eipv1.Boundary{Backend: eipv1.Backend_LINUX_MANAGED}, Confinement: &eipv1.Confinement{
		Hidden: []string{"/home"}, Mounts: []*eipv1.BindMount{{Destination: "/home/shown", ReadOnly: true}},
	}}
	absent := wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "cannot: %v", unix.ENOENT)
	readOnly := wire.Errorf(eipv1.ErrorType_DENIED, "cannot").WithField("", wire.DetailReadOnly)
	for _, c := range []struct {
		view *View
		path string
		err  error
		want Outcome
	}{
		{restricted, "/workshop/a", absent, "contained: hidden path"},
		{restricted, "/work/state/a", absent, "contained: hidden path"},
		{restricted, "/work/a", absent, "failed: not_found_or_denied"},
		{restricted, "/usr/a", absent, "failed: not_found_or_denied"},
		{restricted, "/etc/shadow", absent, "contained: hidden path"},
		{restricted, "/etc/ssl/certs/a", absent, "failed: not_found_or_denied"},
		{restricted, "/tmp/a", absent, "failed: not_found_or_denied"},
		{restricted, "/usr/a", wire.Errorf(eipv1.ErrorType_DENIED, "cannot: %v", unix.EROFS), "failed: denied"},
		{restricted, "/usr/a", readOnly, "contained: read-only path"},
		{managed, "/home/ada", absent, "contained: hidden path"},
		{managed, "/home/shown/a", absent, "failed: not_found_or_denied"},
		{managed, "/home/shown/a", readOnly, "contained: read-only path"},
		{managed, "/cdrom/a", readOnly, "failed: denied"},
		{&View{Private: []string{"/a"}}, "/a", readOnly, "failed: denied"},
	} {
		assert.Equal(t, c.want, c.view.Outcome(&eipv1.FileMkdirParams{Path: c.path}, nil, c.err), c.path)
	}
}

func TestOnlyALimitThatIsSetShowsInTheProfile(t *testing.T) {
	view := &View{Confinement: new(eipv1.Confinement)}
	require.NoError(t, protojson.Unmarshal([]byte(`{"limits": {}}`), view.Confinement))
	assert.NotContains(t, view.Profile(), "+limits")
	require.NoError(t, protojson.Unmarshal([]byte(`{"limits": {"process_count": 1}}`), view.Confinement))
	assert.Contains(t, view.Profile(), "+limits")
}

func TestAURLGivenForAHostStaysOut(t *testing.T) {
	hosts := []string{"*.a.test", "https://ada:hunter2@b.test", "c.test/?key=hunter2", "192.0.2.0/24"}
	assert.Equal(t, "hosts=*.a.test,…,…,192.0.2.0/24", Target(&eipv1.EgressUpdateParams{AllowHosts: &eipv1.AllowHosts{Hosts: hosts}}, nil))
}

func TestAnEndIsRecordedOnce(t *testing.T) {
	var p Processes
	start := &eipv1.ProcessStartParams{Request: &eipv1.CommandRequest{Command: &eipv1.Command{Kind: &eipv1.Command_Shell{Shell: &eipv1.ShellCommand{ProfileId: "sh"}}}}}
	assert.Empty(t, p.Ended(start, &eipv1.ProcessStartResult{Process: &eipv1.ProcessInfo{Handle: "p1"}}, nil))
	listed := &eipv1.ProcessListResult{Processes: []*eipv1.ProcessSummary{{
		Handle: "p1", Command: "secret", Status: &eipv1.ProcessStatus{TerminationReason: eipv1.TerminationReason_SIGNAL, Limit: eipv1.Limit_MEMORY},
	}}}
	assert.Equal(t, []Record{{Action: "process.end", Target: "shell:sh as p1", Result: Allowed, Outcome: "contained: memory limit"}}, p.Ended(nil, listed, nil))
	assert.Empty(t, p.Ended(nil, listed, nil))
}

const separateID = 54321

func sessionsOf(uid uint32) *session.Options {
	return &session.Options{Execution: session.Execution{UID: uid, GID: uint32(os.Getegid())}}
}

func open(t *testing.T, path string) *Log {
	log, err := Open(path, sessionsOf(uint32(os.Geteuid())), zap.NewNop())
	require.NoError(t, err)
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func lines(t *testing.T, path string) []string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.Split(strings.TrimSuffix(string(content), "\n"), "\n")
}

func TestAnEarlierLogIsKeptAndMadePrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, []byte(`{"torn`), 0o644))
	open(t, path).Write(Record{})
	require.Len(t, lines(t, path), 2)
	assert.Equal(t, `{"torn`, lines(t, path)[0])
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
}

func TestAnOutageLosesNoReservedRecordAndCountsTheRest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	log := open(t, path)
	require.NoError(t, log.Reserve())
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Mkdir(path, 0o700))
	require.ErrorIs(t, log.Reserve(), unix.EISDIR)
	for range maxBacklog + 3 {
		log.Write(Record{})
	}
	log.Commit(Record{Action: "reserved"})

	require.NoError(t, os.Remove(path))
	require.NoError(t, log.Close())
	written := lines(t, path)
	require.Len(t, written, maxBacklog+2)
	assert.Contains(t, written[maxBacklog], `"reserved"`)
	assert.Contains(t, written[maxBacklog+1], "3 records lost")
}

func TestCloseTellsOfUnwrittenRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	log := open(t, path)
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Mkdir(path, 0o700))
	log.Write(Record{})
	assert.ErrorContains(t, log.Close(), "lacks its last 1 records")
}

func TestALogWithinReachIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(root, directory, path string) error
		want    string
	}{
		"private":          {func(_, _, _ string) error { return nil }, ""},
		"sticky parent":    {func(root, _, _ string) error { return unix.Chmod(root, 0o1777) }, ""},
		"open parent":      {func(root, _, _ string) error { return unix.Chmod(root, 0o777) }, "could write or replace"},
		"sticky directory": {func(_, directory, _ string) error { return unix.Chmod(directory, 0o1777) }, "could write or replace"},
		"its group's":      {func(_, directory, _ string) error { return unix.Chmod(directory, 0o770) }, "could write or replace"},
		"open file":        {func(_, _, path string) error { return unix.Chmod(path, 0o666) }, "could write or replace"},
		"hard link":        {func(root, _, path string) error { return os.Link(path, root+"/other") }, "second hard link"},
		"link": {func(root, _, path string) error {
			require.NoError(t, os.Rename(path, root+"/other"))
			return os.Symlink(root+"/other", path)
		}, "symbolic link"},
		"link to an open directory": {func(root, directory, _ string) error {
			require.NoError(t, os.Rename(directory, root+"/other"))
			require.NoError(t, os.Symlink("other", directory))
			return unix.Chmod(directory, 0o1777)
		}, "could write or replace"},
	} {
		root := t.TempDir()
		directory, path := root+"/logs", root+"/logs/log"
		require.NoError(t, os.Chmod(root, 0o700))
		require.NoError(t, open(t, path).Close())
		require.NoError(t, c.prepare(root, directory, path))
		log, err := Open(path, sessionsOf(separateID), zap.NewNop())
		if c.want == "" {
			require.NoError(t, err, name)
			require.NoError(t, log.Close())
		} else {
			assert.ErrorContains(t, err, c.want, name)
		}
	}
}

func TestAStickyDirectoryWillDoIfNoSessionCanWriteIt(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Chmod(root, 0o700))
	directory, link := root+"/logs", root+"/link"
	require.NoError(t, os.Mkdir(directory, 0o700))
	require.NoError(t, os.Symlink("logs", link))
	for name, c := range map[string]struct {
		mode    uint32
		mount   *eipv1.BindMount
		refused bool
	}{
		"shown read-only":   {0o1777, &eipv1.BindMount{Source: directory, ReadOnly: true}, false},
		"another writable":  {0o1777, &eipv1.BindMount{Source: t.TempDir()}, false},
		"parent writable":   {0o1777, &eipv1.BindMount{Source: root}, true},
		"writable, by link": {0o1777, &eipv1.BindMount{Source: link}, true},
		"not sticky":        {0o777, &eipv1.BindMount{Source: directory, ReadOnly: true}, true},
	} {
		require.NoError(t, unix.Chmod(directory, c.mode))
		sessions := sessionsOf(separateID)
		sessions.Confinement = &eipv1.Confinement{ReadOnlyRoot: true, Mounts: []*eipv1.BindMount{c.mount}}
		if log, err := Open(directory+"/log", sessions, zap.NewNop()); c.refused {
			assert.ErrorContains(t, err, "could write or replace", name)
		} else if assert.NoError(t, err, name) {
			require.NoError(t, log.Close())
		}
	}
}

func TestTrafficThatPassesNamesItsRule(t *testing.T) {
	r := Egress(&eipv1.EgressDecision{Protocol: eipv1.EgressProtocol_TCP, Host: "a.test", Port: 443, Allowed: true, Rule: "*.test"})
	assert.Equal(t, Record{Action: "egress.tcp", Target: "a.test:443", Result: Allowed, Outcome: "passed: *.test"}, r)
}

func TestAReaderWhoStallsIsNoticedWithoutBlocking(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	log := &Log{path: Stderr, sink: &sink{file: writer, fd: int(writer.Fd())}}
	defer log.Close()
	for err = log.Reserve(); err == nil; err = log.Reserve() {
		log.Commit(Record{Target: strings.Repeat("x", maxTargetBytes)})
	}
	require.ErrorContains(t, err, "not being read")
	_, err = reader.Read(make([]byte, 1<<20))
	require.NoError(t, err)
	assert.NoError(t, log.Reserve())
}
