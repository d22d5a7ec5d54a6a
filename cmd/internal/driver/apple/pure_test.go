//go:build unix

package apple

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/imagetest"
)

const (
	testWord = word("abcdefghij234567")

	newerList = `[{"configuration":{"id":"one"},"id":"one","status":{"networks":[{"ipv4Address":"192.168.64.3/24","ipv4Gateway":"192.168.64.1"}],"state":"running"}},
		{"id":"two","status":{"state":"stopped"}}]`
	olderList = `[{"configuration":{"id":"one"},"networks":[{"address":"192.168.64.3/24"}],"status":"running"},{"configuration":{"id":"two"},"status":"stopped"}]`
)

func TestABlueprintIsTheWholeCommandLine(t *testing.T) {
	b := blueprint{word: testWord, image: "image", directory: "/My data", allMemoryBytes: 16 << 30, allCPUs: 10}
	b.Name, b.ID, b.Spec = "My box?", "sandbox-1", sandbox.Spec{Home: sandbox.HomeReadOnly, HomeDirectory: "/Users/ada", Network: sandbox.NetworkNone}
	require.Equal(t, strings.Split(strings.ReplaceAll("create|--name|a13n-my-box-WORD|-l|a13n-sandbox.name=TXkgYm94Pw|-l|a13n-sandbox.id=sandbox-1|-m|16384M|-c|10|"+
		"--cap-add|SYS_ADMIN|--cap-add|NET_ADMIN|-u|0:0|-w|/|-e|A13N_ENVD_GRPC_SOCKET=/.a13n-WORD-state/envd.sock|--entrypoint|/.a13n-WORD/a13n-envd|"+
		"--mount|type=bind,source=/My data/boot,target=/.a13n-WORD,readonly|--mount|type=bind,source=/My data/kept,target=/.a13n-WORD-state/kept|"+
		"--mount|type=bind,source=/Users/ada,target=/.a13n-WORD-state/home,readonly|--network|none|image|enter|/.a13n-WORD/entry.json", "WORD", string(testWord)), "|"),
		b.createArguments())

	b.MemoryBytes, b.Millicores = 512<<20, 2000
	require.Contains(t, strings.Join(b.createArguments(), " "), " -m 512M -c 2 ")
}

func TestWhatNoMacCanGiveIsRefused(t *testing.T) {
	for says, spec := range map[string]sandbox.Spec{
		"whole CPUs":      {Millicores: 1500},
		"only the native": {Image: sandbox.HostImage},
		"a comma":         {Home: sandbox.HomeReadOnly, HomeDirectory: "/Users/a,target=/etc"},
	} {
		require.ErrorContains(t, check(spec), says)
	}
}

func TestBothShapesOfAListMeanTheSame(t *testing.T) {
	for _, printed := range []string{newerList, olderList} {
		containers, err := parseList(printed)
		require.NoError(t, err)
		require.Equal(t, sandbox.Running, containers["one"].state)
		require.Equal(t, sandbox.Stopped, containers["two"].state)
		require.Equal(t, []string{"local=192.168.64.0/24", "resolver=192.168.64.1", "opened=10.0.0.0/8"},
			firewallFacts(containers["one"], sandbox.Spec{PrivateRanges: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}))
	}
	for _, printed := range []string{"", "null", "{}", "XPC connection error", `[{"id":"one"}]`, `[{"status":"running"}]`, `[{"id":"one","status":7}]`} {
		_, err := parseList(printed)
		require.Error(t, err, "%q is no empty list", printed)
	}
}

func TestAHomeIsKnownByAnyOfItsSpellings(t *testing.T) {
	parent := t.TempDir()
	home, other := filepath.Join(parent, "ada"), filepath.Join(parent, "spelling")
	require.NoError(t, os.Mkdir(home, 0o700))
	require.NoError(t, os.Symlink(home, other))
	t.Setenv("XDG_DATA_HOME", filepath.Join(home, "data"))
	t.Setenv("XDG_STATE_HOME", filepath.Join(parent, "adam"))
	hidden, err := hiddenInHome(sandbox.Spec{Home: sandbox.HomeReadOnly, HomeDirectory: other})
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join("data", "a13n-sandbox")}, hidden)
}

func TestAnExportThatFailsHasNoEnd(t *testing.T) {
	whole := imagetest.Tar(t, imagetest.File("./kept", "text", 0o4755), imagetest.File("./.a13n-own/secret", "", 0o600))
	var copied bytes.Buffer
	require.NoError(t, copyWithout(&copied, bytes.NewReader(whole), "/.a13n-own"))
	reader := tar.NewReader(&copied)
	header, err := reader.Next()
	require.NoError(t, err)
	require.Equal(t, "./kept", header.Name)
	require.EqualValues(t, 0o4755, header.Mode)
	_, err = reader.Next()
	require.ErrorIs(t, err, io.EOF)

	require.ErrorIs(t, copyWithout(io.Discard, io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(errServiceDown)), "/none"), errServiceDown)
	require.Error(t, copyWithout(io.Discard, strings.NewReader(""), "/none"))
}

func FuzzANameGivesAContainerAndLabelsThatTheProgramTakes(f *testing.F) {
	for _, name := range []string{"a", "a=", "-é", strings.Repeat("long-", 12)} {
		f.Add(name)
	}
	valid := regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{1,62}$`)
	f.Fuzz(func(t *testing.T, name string) {
		b := blueprint{Record: sandbox.Record{Name: name}, word: testWord}
		arguments := b.createArguments()
		require.Regexp(t, valid, arguments[slices.Index(arguments, "--name")+1])
		require.Equal(t, 1, strings.Count(arguments[slices.Index(arguments, "-l")+1], "="))
	})
}

func FuzzAListHasOnlyKnownStatesAndPlainFacts(f *testing.F) {
	f.Add(newerList)
	f.Add(olderList)
	f.Add(`[{"id":"a","status":{"state":"odd","networks":[{"ipv4Address":"fe80::1/64","ipv4Gateway":"fe80::1%a b"}]}}]`)
	f.Fuzz(func(t *testing.T, printed string) {
		containers, _ := parseList(printed)
		for _, c := range containers {
			require.Contains(t, []sandbox.State{sandbox.Running, sandbox.Stopped, stopping, "unknown"}, c.state)
			for _, fact := range firewallFacts(c, sandbox.Spec{}) {
				require.Regexp(t, `^(local|resolver)=[0-9a-f.:/]+$`, fact)
			}
		}
	})
}

func FuzzAStatusOrAVersionIsNeverEmpty(f *testing.F) {
	for _, printed := range []string{`{"status":"not running"}`, `[{"appName":"container","version":"1.2.2"}]`, "[]", "{}", "null"} {
		f.Add(printed)
	}
	f.Fuzz(func(t *testing.T, printed string) {
		for _, parse := range []func(string) (string, error){parseStatus, parseVersion} {
			answer, err := parse(printed)
			require.Equal(t, err != nil, answer == "")
		}
	})
}

func FuzzARecordNamesNothingOutsideItsFolder(f *testing.F) {
	sound := machine{Word: testWord, Spec: sandbox.Spec{Home: sandbox.HomeNone, Network: sandbox.NetworkNone}}
	text, err := json.Marshal(record{Format: format, ID: "id", Machine: sound, Checkpoints: []checkpoint{{Word: testWord}}})
	require.NoError(f, err)
	_, err = parseRecord(text)
	require.NoError(f, err)
	_, err = parseRecord([]byte(`{"format":2,"id":[]}`))
	require.ErrorIs(f, err, sandbox.ErrLaterFormat)
	f.Add(text)
	f.Add(bytes.ReplaceAll(text, []byte("efgh"), []byte("/../")))
	f.Add(bytes.Replace(text, []byte(`"machine"`), []byte(`"former":{"word":"../x"},"machine"`), 1))
	f.Fuzz(func(t *testing.T, text []byte) {
		if r, err := parseRecord(text); err == nil {
			for _, name := range r.entries() {
				require.Regexp(t, `^\w*(\.tar|\.json)?$`, name)
			}
		}
	})
}
