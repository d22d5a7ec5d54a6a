package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// maxSettingsBytes bounds a file of the sandbox's that is read to be merged.
const maxSettingsBytes = 32 << 20

// A Command starts an agent.
type Command struct {
	Argv []string
	// Set and Unset change the sandbox's environment.
	Set   map[string]string
	Unset []string
	// State has the absolute paths that steps must leave out.
	State []string
}

// MakeStateParents makes the folders that hold the agent's state, such as ~/.cache, in a sandbox that has no step yet.
// Made later, they would be a step of their own, which the user's undo would meet.
func (p *Profile) MakeStateParents(ctx context.Context, session *client.Session) {
	arguments := []string{"-c", `cd && mkdir -p -- "$@"`, "sh"}
	for _, state := range p.State {
		arguments = append(arguments, path.Dir(path.Clean(strings.TrimPrefix(state, "~/"))))
	}
	// Prepare tells of a sandbox that has no shell or no home.
	_, _ = session.Run(ctx, client.Argv("/bin/sh", arguments...), client.Streams{})
}

// Prepare readies a sandbox for the agent, and returns the command for the user's arguments. It installs an agent that is
// missing, hands the gateway the keys as they are now, and brings the agent's files up to date. The Observer of ctx hears of it.
func (a *Agent) Prepare(ctx context.Context, manager *sandbox.Manager, box *sandbox.Sandbox, connection *sandbox.Connection, arguments []string) (Command, error) {
	session := connection.Session
	placeholders, err := a.supplyKeys(ctx, box, session)
	if err != nil {
		return Command{}, err
	}
	found, err := a.survey(ctx, session)
	if err != nil {
		return Command{}, err
	}
	start, err := (&installer{a.Profile, manager, box.Spec}).provide(ctx, session, found)
	if err != nil {
		return Command{}, err
	}
	in := home{session, found.home}
	command := Command{Argv: append(start, a.arguments(arguments)...), Set: a.environment(in, placeholders), Unset: a.otherKeys()}
	for _, state := range append(slices.Clone(a.State), gitSettings) {
		command.State = append(command.State, in.resolve(state))
	}
	for _, file := range a.files(placeholders) {
		if err := in.apply(ctx, file); err != nil {
			return Command{}, fmt.Errorf("prepare %s for %s: %w", file.Path, a.Name, err)
		}
	}
	for _, name := range a.Brings {
		if err := in.bring(ctx, a.usersPath(name), name); err != nil {
			sandbox.Warn(ctx, fmt.Sprintf("%s does not get all of your %s: %v", a.Name, name, err))
		}
	}
	return command, in.nameAuthor(ctx, box.Project)
}

// supplyKeys replaces those that the Session has, since the user's may have changed. It returns their placeholders.
func (a *Agent) supplyKeys(ctx context.Context, box *sandbox.Sandbox, session *client.Session) (placeholders map[string]string, _ error) {
	var request netpolicy.Request
	for _, k := range a.keys {
		i := slices.IndexFunc(box.Secrets, func(s sandbox.Secret) bool {
			return s.Name == k.Variable && slices.Contains(s.Hosts, k.secret.Hosts[0])
		})
		if i < 0 {
			return nil, fmt.Errorf("the sandbox %q has no secret %s for %s: make another with --new", box.Name, k.Variable, k.secret.Hosts[0])
		}
		request.Secrets = append(request.Secrets, box.Secrets[i])
	}
	policy, err := request.Policy()
	if err != nil || len(a.keys) == 0 {
		return nil, err
	}
	for {
		described, err := session.EnvironmentDescribe(ctx, &eipv1.EnvironmentDescribeParams{})
		if err != nil {
			return nil, err
		}
		updated, err := session.EgressUpdate(ctx, &eipv1.EgressUpdateParams{
			ExpectedRevision: described.GetSession().GetEgress().GetRevision(), SetSecrets: policy.GetSecrets(),
		})
		if wire.TypeOf(err) == eipv1.ErrorType_CONFLICT {
			continue
		}
		placeholders = map[string]string{}
		for _, secret := range updated.GetEgress().GetSecrets() {
			placeholders[secret.GetEnv()] = secret.GetSentinel()
		}
		return placeholders, err
	}
}

// environment lets the user's own variables overrule the profile's, and the first key those of a later one.
func (a *Agent) environment(in home, placeholders map[string]string) map[string]string {
	set := map[string]string{}
	for name, value := range a.Env {
		if set[name] = value; strings.HasPrefix(value, "~/") {
			set[name] = in.resolve(value)
		}
	}
	for _, k := range slices.Backward(a.keys) {
		for name, value := range k.Env {
			set[name] = k.filler(placeholders[k.Variable]).Replace(value)
		}
		if k.isMoved {
			set[k.URLVariable] = k.URL
		}
	}
	for _, name := range a.Passed {
		if value := os.Getenv(name); value != "" {
			set[name] = value
		}
	}
	return set
}

// otherKeys are those that were not chosen. The sandbox may have one from an earlier start, which the agent might prefer.
func (a *Agent) otherKeys() (names []string) {
	for _, k := range a.Keys {
		if !slices.Contains(a.KeyNames(), k.Variable) {
			names = append(names, k.Variable)
		}
	}
	return names
}

func (a *Agent) files(placeholders map[string]string) []File {
	files := slices.Clone(a.Files)
	for _, k := range a.keys {
		files = append(files, filled(k.Files, k.filler(placeholders[k.Variable]))...)
	}
	return files
}

func filled(templates []File, filler *strings.Replacer) (files []File) {
	fill := filler.Replace
	for _, f := range templates {
		files = append(files, File{Path: f.Path, Text: fill(f.Text), Initial: fill(f.Initial), Set: fill(f.Set), Defaults: fill(f.Defaults)})
	}
	return files
}

// A home is that of a sandbox's account.
type home struct {
	session *client.Session
	path    string
}

func (h home) resolve(name string) string {
	if below, inHome := strings.CutPrefix(name, "~/"); inHome {
		return path.Join(h.path, below)
	}
	return path.Clean(name)
}

// apply leaves alone a file that it cannot understand: the agent can say more about it, and may mend it.
func (h home) apply(ctx context.Context, f File) error {
	old, err := h.read(ctx, f.Path)
	if err != nil {
		return err
	}
	content, err := f.appliedTo(old)
	if err != nil {
		sandbox.Warn(ctx, fmt.Sprintf("%s in the sandbox stays as it is, so the agent may ask questions or lack its hooks: %v", f.Path, err))
		return nil
	} else if bytes.Equal(content, old) {
		return nil
	}
	return h.write(ctx, f.Path, content)
}

// read returns nil for a file that is not there.
func (h home) read(ctx context.Context, name string) ([]byte, error) {
	content := &boundedBuffer{room: maxSettingsBytes}
	_, err := h.session.Download(ctx, content, &eipv1.FileOpenReaderParams{Path: h.resolve(name)})
	if wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		return nil, nil
	}
	return content.bytes, err
}

func (h home) write(ctx context.Context, name string, content []byte) error {
	if err := h.makeParent(ctx, name); err != nil {
		return err
	}
	_, err := h.session.Upload(ctx, bytes.NewReader(content), &eipv1.FileOpenWriterParams{Path: h.resolve(name), Mode: eipv1.WriteMode_UPSERT})
	return err
}

func (h home) makeParent(ctx context.Context, name string) error {
	_, err := h.session.FileMkdir(ctx, &eipv1.FileMkdirParams{Path: path.Dir(h.resolve(name)), Parents: true, ExistOk: true})
	return err
}

// gitSettings is where Git finds the user's name for a repository that the agent makes or clones.
const gitSettings = "~/.gitconfig"

// nameAuthor writes gitSettings unless the sandbox has them.
func (h home) nameAuthor(ctx context.Context, project string) error {
	if old, err := h.read(ctx, gitSettings); err != nil || old != nil {
		return err
	}
	if settings := workspace.AuthorOf(ctx, project).Config(); settings != "" {
		return h.write(ctx, gitSettings, []byte(settings))
	}
	return nil
}

// A boundedBuffer takes what a sandbox sends, up to a size.
type boundedBuffer struct {
	bytes []byte
	room  int
}

func (b *boundedBuffer) Write(more []byte) (int, error) {
	if len(b.bytes)+len(more) > b.room {
		return 0, errors.New("it is too long")
	}
	b.bytes = append(b.bytes, more...)
	return len(more), nil
}
