package agent

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/agent/skill"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// cleanHome is a clean room's HOME. It is a new folder in the account's own, where an image may have skills and settings.
const cleanHome = "clean-room"

// A Clean says how to start an agent with no skills but those that it is given. docs/probes.md explains each key.
type Clean struct {
	// Skills is the folder that gets them.
	Skills string `toml:"skills"`
	// UsualSkills are where the user has skills for the agent: in a project, or below ~/ in their own home.
	UsualSkills []string `toml:"usual_skills"`
	// Hides are left out of the project's copy, at any depth.
	Hides []string `toml:"hides"`
	// These are added to the profile's own.
	Flags []string          `toml:"flags"`
	Env   map[string]string `toml:"env"`
	Files []File            `toml:"files"`
	// NotSuppressed says what the agent has all the same.
	NotSuppressed []string `toml:"not_suppressed"`

	Probe OneShot `toml:"probe"`
}

// CheckClean says why the agent has no clean room, if so.
func (p *Profile) CheckClean() error {
	if p.Clean.Skills == "" {
		return fmt.Errorf("%s has no clean room: its profile needs a table [clean], with skills", p.Name)
	}
	return nil
}

// Hidden returns what the agent does not get of a project. That includes the files of the built-in agents, which it could find and read.
func (p *Profile) Hidden() []string {
	names := slices.Clone(p.Clean.Hides)
	for _, name := range Names() {
		if other, err := loadBuiltIn(name); err == nil {
			names = append(names, other.Clean.Hides...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// SkillFolders returns those of the agent's usual ones that exist, in the projects given and then in the user's home.
func SkillFolders(profiles []*Profile, projects ...string) (folders []string) {
	var inProjects, inHome []string
	for _, p := range profiles {
		for _, name := range p.Clean.UsualSkills {
			if !strings.HasPrefix(name, "~/") {
				for _, project := range projects {
					inProjects = append(inProjects, filepath.Join(project, name))
				}
			} else if folder := p.usersPath(name); filepath.IsAbs(folder) {
				inHome = append(inHome, folder)
			}
		}
	}
	for _, folder := range append(inProjects, inHome...) {
		if info, err := os.Stat(folder); err == nil && info.IsDir() && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// PrepareClean is Prepare for a clean room with those skills, in a sandbox where nothing has run.
func (a *Agent) PrepareClean(ctx context.Context, manager *sandbox.Manager, box *sandbox.Sandbox, session *client.Session, skills *skill.Catalog, arguments []string) (Command, error) {
	placeholders, err := a.supplyKeys(ctx, box, session)
	if err != nil {
		return Command{}, err
	}
	found, err := a.Locate(ctx, manager, box.Spec, session)
	if err != nil {
		return Command{}, err
	}
	files := slices.Concat(a.files(placeholders), a.Clean.Files)
	command, err := a.furnishClean(ctx, session, found, placeholders, files, skills)
	clean := *a.Profile
	clean.Flags = slices.Concat(a.Flags, a.Clean.Flags)
	for i, flag := range clean.Flags {
		if strings.HasPrefix(flag, "~/") {
			clean.Flags[i] = home{path: found.Home}.resolve(flag)
		}
	}
	command.Argv = slices.Concat(found.start, clean.arguments(arguments))
	return command, err
}

// A Location is where an agent is, in every new sandbox of one Spec.
type Location struct {
	// Home is its clean room's.
	Home string
	// start has the words that start it.
	start []string
}

// Locate installs the agent if the sandbox of spec lacks it.
func (a *Agent) Locate(ctx context.Context, manager *sandbox.Manager, spec sandbox.Spec, session *client.Session) (Location, error) {
	found, err := a.survey(ctx, session)
	if err != nil {
		return Location{}, err
	}
	start, err := (&installer{a.Profile, manager, spec}).provide(ctx, session, found)
	return Location{path.Join(found.home, cleanHome), start}, err
}

// furnishClean makes the home, and returns a Command that lacks its Argv.
func (a *Agent) furnishClean(ctx context.Context, session *client.Session, at Location, placeholders map[string]string, files []File, skills *skill.Catalog) (Command, error) {
	in := home{session, at.Home}
	command := Command{Set: a.environment(in, placeholders), Unset: a.otherKeys(), State: []string{at.Home}}
	for name, value := range a.Clean.Env {
		if command.Set[name] = value; strings.HasPrefix(value, "~/") {
			command.Set[name] = in.resolve(value)
		}
	}
	command.Set["HOME"] = at.Home
	for _, name := range a.MovedBy { // an image may have set one
		if _, isOurs := command.Set[name]; !isOurs {
			command.Unset = append(command.Unset, name)
		}
	}
	if err := in.fill(ctx, files, a.Clean.Skills, skills); err != nil {
		return command, fmt.Errorf("make the clean room of %s: %w", a.Name, err)
	}
	return command, nil
}

// fill makes a home that is not there yet, from one stream.
func (h home) fill(ctx context.Context, files []File, skillsFolder string, skills *skill.Catalog) (err error) {
	contents := map[string][]byte{}
	for _, f := range files {
		if name, inHome := strings.CutPrefix(f.Path, "~/"); inHome {
			contents[name], err = f.appliedTo(contents[name])
		} else {
			err = h.apply(ctx, f)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	if _, err := h.session.FileMkdir(ctx, &eipv1.FileMkdirParams{Path: h.path, Parents: true}); err != nil {
		return err
	}
	opened, err := h.session.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: h.path})
	if err != nil {
		return err
	}
	stream := h.session.WriteStream(ctx, opened.GetStream())
	err = packHome(stream, contents, strings.TrimPrefix(skillsFolder, "~/"), skills)
	return cmp.Or(stream.Close(), err)
}

func packHome(to io.Writer, contents map[string][]byte, skillsFolder string, skills *skill.Catalog) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	archive := tar.NewWriter(buffered)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(contents[name]))}); err != nil {
			return err
		} else if _, err := archive.Write(contents[name]); err != nil {
			return err
		}
	}
	return cmp.Or(skills.AddTo(archive, skillsFolder), archive.Close(), buffered.Flush())
}

func (c Clean) check() error {
	if c.Skills == "" {
		return nil
	}
	inProject := func(name string) error {
		if !filepath.IsLocal(name) || path.Clean(name) != name || name == "." {
			return fmt.Errorf("%q must name something in a project, with no . or .. in it", name)
		}
		return nil
	}
	return cmp.Or(
		checkEach("clean.skills", []string{c.Skills}, checkHomePath),
		checkEach("clean.usual_skills", c.UsualSkills, inProject),
		checkEach("clean.hides", c.Hides, inProject),
		checkEach("clean.env", slices.Sorted(maps.Keys(c.Env)), checkVariable),
		checkEach("clean.files", c.Files, File.check),
		checkEach("clean.probe.files", slices.Concat(c.Probe.Files, c.Probe.ToolFiles), File.check),
		checkEach("clean.probe.events", c.Probe.Events, Event.check),
	)
}

// takeTables returns a Clean with only the lists of tables of c, which loses them.
func (c *Clean) takeTables() Clean {
	taken := Clean{Files: c.Files, Probe: OneShot{Files: c.Probe.Files, ToolFiles: c.Probe.ToolFiles, Events: c.Probe.Events}}
	c.Files, c.Probe.Files, c.Probe.ToolFiles, c.Probe.Events = nil, nil, nil, nil
	return taken
}

// inherit puts the files of base before those of c, and takes its events unless c has some.
func (c *Clean) inherit(base Clean) {
	c.Files = append(base.Files, c.Files...)
	c.Probe.Files = append(base.Probe.Files, c.Probe.Files...)
	c.Probe.ToolFiles = append(base.Probe.ToolFiles, c.Probe.ToolFiles...)
	if c.Probe.Events == nil {
		c.Probe.Events = base.Probe.Events
	}
}
