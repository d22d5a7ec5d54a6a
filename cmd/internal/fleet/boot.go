package fleet

import (
	"context"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// startScript, if a sandbox has it, is run each time that the sandbox starts with no process. It exits once its services are ready.
	startScript  = "/etc/a13n-sandbox/start"
	maxStartTime = 5 * time.Minute

	// pathScript is for login shells, which the SDKs start. They would otherwise lose an image's PATH, and with it its programs.
	pathScript     = "/etc/profile.d/zz-a13n-path.sh"
	pathScriptText = `if [ -n "${BASH_VERSION-}" ] && [ -n "${E2B_SANDBOX-}" ]; then
  while IFS= read -r -d '' a13n_entry; do
    case $a13n_entry in PATH=*) PATH=${a13n_entry#PATH=}:$PATH ;; esac
  done </proc/$$/environ
  unset a13n_entry
fi
`
)

// Environment returns the variables of every command in the sandbox with that ID.
func (d Defaults) Environment(id string) map[string]string {
	return d.over(Defaults{Variables: map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": id}}).Variables
}

// keepPath does nothing to an image whose login shells read no such script.
func keepPath(ctx context.Context, connection *sandbox.Connection) error {
	root, err := connection.AsUser(ctx, "root")
	if err == nil {
		_, err = root.FileWriteText(ctx, &eipv1.FileWriteTextParams{Path: pathScript, Mode: eipv1.WriteMode_UPSERT, Text: pathScriptText})
	}
	if wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		return nil
	}
	return err
}

func lacksStartScript(ctx context.Context, session *client.Session) bool {
	_, err := session.FileStat(ctx, &eipv1.FileStatParams{Path: startScript})
	return wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED
}

// boot runs the startScript, and fails if the account of the Defaults is missing.
func boot(ctx context.Context, link *Link, id string, defaults Defaults) error {
	session, err := link.As(ctx, defaults.User)
	if err != nil {
		return err
	}
	if lacksStartScript(ctx, session) {
		return nil
	}
	request := client.Argv(startScript)
	request.KeepBackground, request.Environment = true, &eipv1.CommandEnvironment{Set: defaults.Environment(id)}
	request.Limits = &eipv1.CommandLimits{WallTimeMs: new(uint64(maxStartTime.Milliseconds()))}
	ran, err := session.ShellExec(ctx, &eipv1.ShellExecParams{Request: request})
	switch status := ran.GetStatus(); {
	case err != nil:
		return err
	case status.GetTerminationReason() == eipv1.TerminationReason_TIMEOUT:
		return Refusal("the template's start command was not ready in %v", maxStartTime)
	case status.GetTerminationReason() != eipv1.TerminationReason_EXIT || status.GetExitCode() != 0:
		return Refusal("the template's start command has failed: %.2000q", strings.TrimSpace(string(ran.GetOutput().GetStderr().GetPreview())))
	default:
		return nil
	}
}
