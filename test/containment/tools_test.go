//go:build linux

package containment

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// program writes one that prints text.
func (c *caller) program(path, text string) string {
	return c.write(path, "#!/bin/sh\necho "+text+"\n")
}

func (c *caller) link(target, name string) {
	c.mkdir(filepath.Dir(c.path(name)))
	require.NoError(c.t, os.Symlink(target, c.path(name)))
}

func (c *caller) setPath(first ...string) {
	c.env = append(c.env, "PATH="+strings.Join(append(first, "/usr/bin", "/bin"), ":"))
}

// listTools writes the user's own setting.
func (c *caller) listTools(entry string) {
	config := c.home + "/.config/a13n-sandbox/config.toml"
	c.write(config, "tools = ['"+entry+"']\n")
	if !c.ordinary {
		require.NoError(c.t, os.Chown(config, 0, 0))
		require.NoError(c.t, os.Chown(filepath.Dir(config), 0, 0))
	}
}

func TestTheLocaleIsTheUsersOrElseUTF8(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	plain := c.env
	for variable, want := range map[string]string{"LANG=C.UTF-8": "1\n", "LC_ALL=C": "2\n", "LANG=xx_XX.UTF-8": "1\n", "LC_SECRET=" + secret: "1\n"} {
		c.setting(plain, variable)
		c.allPrint(want, c.inPlace("printf é$LC_SECRET | wc -m"))
	}
}

func TestThePathIsTheUsersLessWhatIsHidden(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		visibleBin, hiddenBin := filepath.Dir(c.program(filepath.Dir(c.home)+"/sdk/bin/gadget", "found")), c.home+"/private/bin"
		c.program(hiddenBin+"/uname", "mine")
		c.program(hiddenBin+"/only-mine", "mine")
		c.setPath(hiddenBin, visibleBin, c.home+"/.ssh")
		require.Equal(t, outcome{0, "found\n", ""}, c.run("do", "--", "gadget"))
		require.Equal(t, visibleBin+":/usr/bin:/bin\nproject\n", c.output(sh("echo $PATH; ls -A ..")...))
		c.fails([]string{"do", "--", "uname"}, 0, "running /usr/bin/uname", hiddenBin+"/uname is hidden")
		c.fails([]string{"do", "--", "only-mine"}, 127, `add "`+c.home+`/private" to tools`)

		c.listTools("~/private")
		require.Equal(t, outcome{0, "mine\n", ""}, c.run("do", "--", "only-mine"))
		c.allPrint("mine\n", c.inPlace("uname"))
		c.link("../.ssh", "tool")
		c.listTools(c.path("tool"))
		c.fails(sh("cat tool/id_ed25519"), 1, "goes through a link", "No such file")
		c.listTools("~/")
		c.fails(sh("true"), 125, "a whole home")
	})
}

func TestListedToolsAreShownAndNoLinkAddsToThem(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		c.program(c.home+"/.rustup/toolchains/stable/bin/rustc", "rustc")
		c.write(c.home+"/.cargo/bin/rustc", "#!/bin/sh\nexec \"${RUSTUP_HOME:-$HOME/.rustup}/toolchains/stable/bin/rustc\"\n")
		c.write(c.home+"/.cargo/credentials.toml", secret)
		c.link(".ssh", c.home+"/.pyenv")
		c.link("../.ssh/id_ed25519", "key")
		c.setPath(c.home+"/.cargo/bin", c.home+"/.cargo")
		c.env = append(c.env, "NVM_DIR="+c.home+"/.ssh", "VIRTUAL_ENV="+c.home+"/.ssh")
		c.allPrint("rustc\n", c.inPlace("rustc && ! touch ../.cargo/bin/new 2>/dev/null; grep -Rs "+secret+" "+c.home+"; true"))
		assert.Regexp(t, "(?m)^tools +"+c.home+"/.rustup "+c.home+"/.cargo/bin( |$)", c.output(sh("true", "--dry-run")...))
	})
}

func TestToolsAreFoundInAHomeThatIsALink(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	link := c.temporary + "/home"
	c.link(c.home, link)
	c.program(c.home+"/.pyenv/libexec/pyenv", "pyenv")
	c.write(c.home+"/.pyenv/shims/gadget", "#!/bin/sh\nexec "+link+"/.pyenv/libexec/pyenv\n")
	c.env = append(c.env, "HOME="+link)
	c.setPath(link + "/.pyenv/shims")
	c.allPrint("pyenv\n", c.inPlace("gadget"))
}

// pyenv's pip fails after an install unless it can do that.
func TestAToolCanWriteItsShimsAnew(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		shim := c.program(c.home+"/.pyenv/shims/gadget", "shim")
		c.setPath(filepath.Dir(shim))
		const script = `gadget && cd "$PYENV_ROOT" && rm shims/gadget && touch shims/new && ! touch new 2>/dev/null`
		c.allPrint("shim\n", c.inPlace(script))
		c.allPrint("shim\n", c.inOverlay(script))
		require.Equal(t, []string{"gadget"}, c.list(filepath.Dir(shim)))

		c.output(sh("true", "--export-tar", "changes.tar")...)
		require.NotContains(t, c.read("changes.tar"), "shims")
	})
}

func TestAnActiveEnvironmentRunsItsOwnPythonOrFails(t *testing.T) {
	asEachAtHome(t, func(t *testing.T, c *caller) {
		activate := func(venv, installation string) {
			c.link(c.program(c.home+"/"+installation+"/bin/python3.13", "own"), venv+"/bin/python")
			c.link("python", venv+"/bin/python3")
			c.write(venv+"/pyvenv.cfg", "")
			c.setPath(c.path(venv + "/bin"))
		}
		const script = `python3 -c 'print("system")'`
		allFail := func(advice string) {
			runs := c.inPlace(script)
			runs["as the command"] = c.run("do", "--", "python3", "-c", "print('system')")
			for name, got := range runs {
				require.Equal(t, 127, got.code, name)
				require.Contains(t, got.stderr, `add "`+advice+`" to tools`, name)
			}
			require.Equal(t, "granted\n", c.output("do", "--", "cat", "notes"), "other programs run")
		}
		activate(".venv", ".local/share/uv/python/cpython-3.13")
		c.allPrint("own\n", c.inPlace(script))
		c.fails(sh(script, "--payload", "notes"), 127, "the active Python environment")

		activate(c.home+"/elsewhere", ".local/share/uv/python/cpython-3.13")
		allFail(c.home + "/elsewhere")

		activate("other", "built")
		allFail(c.home + "/built")
		c.fails([]string{"do", "--", "other/bin/python"}, 127, `add "`+c.home+`/built" to tools`)
		c.listTools(c.home + "/built")
		c.allPrint("own\n", c.inPlace(script))
	})
}

func TestOfAManagersEnvironmentsOnlyTheActiveOneIsShown(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	environments := c.home + "/.virtualenvs"
	c.write(environments+"/other/lib/private.py", secret)
	c.write(environments+"/active/bin/postactivate", secret)
	c.setPath(filepath.Dir(c.program(environments+"/active/bin/python", "own")))
	c.allPrint("own\n", c.inPlace("python; grep -rs "+secret+" "+environments+"; true"))
}

func TestTheUsersNameAndShellArePassed(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	c.env = append(c.env, "USER=ada", "LOGNAME=ada", "SHELL=/bin/sh")
	c.allPrint("ada ada /bin/sh\n", c.inPlace("echo $USER $LOGNAME $SHELL"))
}
