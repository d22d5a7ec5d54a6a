package task

import (
	"context"
	"strings"

	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// cleanLabel marks a clean room. Its value is the agent's name.
const cleanLabel = "clean-room"

// overlookScript keeps Git from taking the paths on stdin for deleted, so that no commit drops them.
// Each is given to the repository that has it, which may be a submodule.
const overlookScript = `command -v git >/dev/null || exit 0
xargs -0 sh -c 'for name; do
  (cd "./$(dirname "./$name")" && git --literal-pathspecs ls-files -z -- "${name##*/}" | git update-index -z --skip-worktree --stdin)
done' sh`

func (r *Request) hidden() []string {
	if r.Skills == nil {
		return nil
	}
	return r.Agent.Hidden()
}

func (t *Task) prepareAgent(ctx context.Context) (agent.Command, error) {
	r, session := &t.request, t.Connection.Session
	if r.Skills == nil {
		return t.agent.Prepare(ctx, t.manager, t.Sandbox, t.Connection, r.Words)
	}
	if t.LeftOut.Hidden != nil {
		request := client.Argv("/bin/sh", "-c", overlookScript)
		request.Cwd = sandbox.Workspace
		// It fails where there is no repository, and then has nothing to do.
		if _, err := session.Run(ctx, request, client.Streams{Stdin: strings.NewReader(strings.Join(t.LeftOut.Hidden, "\x00"))}); err != nil {
			return agent.Command{}, err
		}
	}
	return t.agent.PrepareClean(ctx, t.manager, t.Sandbox, session, r.Skills, r.Words)
}
