package bounds

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

// unlisted constants tune the code, or repeat a rule of a protocol or the kernel. Nobody can run into them.
var unlisted = []string{
	"audit.maxLinks", "audit.maxProcesses", "ca.maxCommonName", "client.maxComplaintLines", "config.maxCount", "config.maxNameBytes",
	"files.maxWriterPause", "framed.maxRecentKeys", "guest.maxRemembered", "handoff.maxWakers", "hostinfo.maxArchitecture", "hostinfo.maxText",
	"intercept.maxBuffered", "intercept.maxControl", "intercept.maxFragment",
	"machine.maxSettingsInVariable", "match.maxNeedleChars", "match.maxNeedleCost", "session.maxGatewaySockets", "session.maxWorkerCalls",
	"stagefile.maxRemembered", "wire.maxChunkBytes", "wire.maxClass", "wire.maxJoinedBytes",
}

// clock imports only what the value of a limit can depend on.
type clock struct{}

func (clock) Import(path string) (*types.Package, error) {
	if path != "time" {
		return nil, fs.ErrNotExist
	}
	stub := types.NewPackage(path, path)
	for _, unit := range []struct {
		name  string
		value time.Duration
	}{{"Millisecond", time.Millisecond}, {"Second", time.Second}, {"Minute", time.Minute}, {"Hour", time.Hour}} {
		stub.Scope().Insert(types.NewConst(token.NoPos, stub, unit.name, types.Typ[types.Int64], constant.MakeInt64(int64(unit.value))))
	}
	stub.MarkComplete()
	return stub, nil
}

// constants returns the package-level constants of the product, by DIRECTORY.NAME.
func constants(t *testing.T) map[string]constant.Value {
	positions, packages := token.NewFileSet(), map[string][]*ast.File{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == root:
		case entry.IsDir() && (path == root+"/test" || entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.HasSuffix(path, ".pb.go"):
			var file *ast.File
			file, err = parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
			packages[filepath.Dir(path)] = append(packages[filepath.Dir(path)], file)
		}
		return err
	}))
	values := map[string]constant.Value{}
	config := types.Config{Importer: clock{}, IgnoreFuncBodies: true, Error: func(error) {}}
	for directory, files := range packages {
		checked, _ := config.Check(directory, positions, files, nil) // it fails for want of the other imports
		for _, name := range checked.Scope().Names() {
			if c, ok := checked.Scope().Lookup(name).(*types.Const); ok {
				values[filepath.Base(directory)+"."+name] = c.Val()
			}
		}
	}
	return values
}

var (
	row    = regexp.MustCompile(`(?m)\|([^|\n]*)<!-- (.*) --> \|$`)
	amount = regexp.MustCompile(`(\d+(?:,\d{3})*)(?: (KiB|MiB|GiB|ms|s|minutes|years)\b)?`)
	units  = map[string]time.Duration{
		"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "ms": time.Millisecond, "s": time.Second, "minutes": time.Minute, "years": 365 * 24 * time.Hour,
	}
)

func amountsIn(t *testing.T, text string) (amounts []string) {
	for _, found := range amount.FindAllStringSubmatch(text, -1) {
		number, err := strconv.ParseInt(strings.ReplaceAll(found[1], ",", ""), 10, 64)
		require.NoError(t, err)
		amounts = append(amounts, strconv.FormatInt(number*int64(units[found[2]]), 10))
	}
	return amounts
}

func TestTheTableHasEveryLimitWithItsValue(t *testing.T) {
	page, err := os.ReadFile(root + "/docs/limits.md")
	require.NoError(t, err)
	values, known := constants(t), slices.Clone(unlisted)
	for _, cell := range row.FindAllStringSubmatch(string(page), -1) {
		for name := range strings.FieldsSeq(cell[2]) {
			if known = append(known, name); assert.NotNil(t, values[name], "docs/limits.md names %s, which the code does not have", name) {
				assert.Contains(t, amountsIn(t, cell[1]), values[name].ExactString(), "docs/limits.md says%sfor %s", cell[1], name)
			}
		}
	}
	for name, value := range values {
		if strings.Contains(name, ".max") && value.Kind() != constant.String && !slices.Contains(known, name) {
			t.Errorf("%s is neither in docs/limits.md nor in this test's unlisted", name)
		}
	}
}
