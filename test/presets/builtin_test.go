//go:build linux

package presets

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBlankBuildsNothing(t *testing.T) {
	t.Parallel()
	s := newUser(t).create("blank", noNetwork)
	require.NotContains(t, s.progress, "Building")
	require.Equal(t, "sandbox\n", s.sh("id -un"))
}

func TestPythonInstallsAnExtensionWithoutSudo(t *testing.T) {
	t.Parallel()
	checkPython(t, newUser(t))
}

func checkPython(t *testing.T, u user) {
	// Under a policy, commands inherit the least.
	s := u.create("python", emptyPolicy)
	require.Empty(t, s.sh("ls -A"))
	s.sh(`
cat >answer.c <<'END'
#include <Python.h>
static PyObject *say(PyObject *self, PyObject *none) { puts("42"); Py_RETURN_NONE; }
static PyMethodDef methods[] = {{"say", say, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "answer", 0, -1, methods};
PyMODINIT_FUNC PyInit_answer(void) { return PyModule_Create(&module); }
END
cat >setup.py <<'END'
from setuptools import Extension, setup
setup(name="answer", ext_modules=[Extension("answer", ["answer.c"])], entry_points={"console_scripts": ["answer=answer:say"]})
END
pip install --no-index --no-build-isolation .`)
	require.Equal(t, "42\n42\n42\n", s.sh(`cd /; answer; python -c 'import answer; answer.say()'; bash -lc answer`))
}

func TestNodeInstallsGloballyWithoutSudo(t *testing.T) {
	t.Parallel()
	checkNode(t, newUser(t))
	// After node, so that it finds that preset's layers.
	t.Run("claude-code", func(t *testing.T) { checkClaudeCode(t, newUser(t)) })
}

func checkNode(t *testing.T, u user) {
	s := u.create("node", emptyPolicy)
	s.sh(`
echo '{"name": "answer", "version": "1.0.0", "bin": "answer.js"}' >package.json
printf '%s\n' '#!/usr/bin/env node' 'console.log(6 * 7)' >answer.js
npm install --global --offline "./$(npm pack)"`)
	require.Equal(t, "42\n42\n", s.sh("cd /; answer; bash -lc answer"))
	require.Regexp(t, `^v24\.`, s.sh("node --version"))
	// Without a network, this finds the headers for a native module. Only compiling it is left.
	s.sh(`mkdir native; cd native
echo '{"targets": [{"target_name": "native"}]}' >binding.gyp
npm exec --offline --call 'node-gyp configure'
headers=$(sed -n 's/.*"nodedir": "\(.*\)".*/\1/p' build/config.gypi)/include/node
test -s $headers/node_api.h; test -s $headers/uv.h`)
}

func checkClaudeCode(t *testing.T, u user) {
	s := u.create("claude-code", noNetwork)
	require.Regexp(t, `^\d+\.\d+\.\d+ \(Claude Code\)\n$`, s.sh("claude --version"))
	require.Empty(t, s.sh("find /opt/npm ! -user $(id -un); ls -A"), "the account can update it, and the workspace is empty")

	// The launcher adds to the user's own state, and replaces no answer.
	require.Equal(t, `["dark",true,["other","a13n_00000000_KEY"],["a13n_11111111_KEY"]]`+"\n"+`{"skipDangerousModePermissionPrompt":false}`+"\n", s.sh(`
export CLAUDE_CONFIG_DIR=$PWD
echo '{"theme": "dark", "customApiKeyResponses": {"approved": ["other"], "rejected": ["a13n_11111111_KEY"]}}' >.claude.json
echo '{"skipDangerousModePermissionPrompt":false}' >settings.json
for key in a13n_00000000_KEY a13n_00000000_KEY a13n_11111111_KEY a-real-key; do ANTHROPIC_API_KEY=$key claude --version >&2; done
jq -c '[.theme, .hasCompletedOnboarding, .customApiKeyResponses[]]' .claude.json; cat settings.json`))
	require.Equal(t, "{broken\n", s.sh("echo '{broken' >~/.claude.json; claude --version >&2; cat ~/.claude.json"))
}

func TestSwiftBuildsAPackage(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_SWIFT") != "1" {
		t.Skip("installs gigabytes: set SANDBOX_TEST_SWIFT=1")
	}
	s := newUser(t).create("swift", noNetwork)
	require.Equal(t, "Hello, world!\n", s.sh("swift package init --type executable >&2; swift build >&2; .build/debug/workspace"))
}
