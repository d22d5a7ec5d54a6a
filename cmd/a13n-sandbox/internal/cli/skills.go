package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/agent/skill"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
)

func registerSkills(cmd *cobra.Command, locations *[]string) {
	cmd.Flags().StringArrayVar(locations, "skills", nil, "take the skills in this `directory` (default the agent's usual ones, of this project and yours)")
	_ = cmd.MarkFlagDirname("skills") // fails only for a flag that is not there
}

// loadSkills reads the locations, or with none the usual folders of those agents.
func loadSkills(ctx context.Context, locations []string, agents ...*agent.Profile) (*skill.Catalog, error) {
	if locations == nil {
		projects := []string{"."}
		if project, directory, err := workspace.Locate(ctx, "."); err == nil { // or there is none around here
			projects = []string{filepath.Join(project, directory), project}
		}
		if locations = agent.SkillFolders(agents, projects...); locations == nil {
			var usual []string
			for _, profile := range agents {
				usual = append(usual, profile.Clean.UsualSkills...)
			}
			return nil, fmt.Errorf("name a folder of skills with --skills: there is none among %q", slices.Compact(slices.Sorted(slices.Values(usual))))
		}
	}
	catalog, err := skill.Load(ctx, locations)
	if err != nil {
		return nil, err
	}
	if catalog.Ignored != nil {
		confirm.Warn("no " + skill.Manifest + ", so left out: " + quote.Words(catalog.Ignored...))
	}
	if catalog.Credentials != nil {
		confirm.Warn("left out, as credentials: " + quote.Words(catalog.Credentials...))
	}
	return catalog, nil
}

// describeRoom says how many skills come from each location, and what else the agent has.
func describeRoom(profile *agent.Profile, catalog *skill.Catalog) (facts []sandbox.Fact) {
	for skills := catalog.Skills; len(skills) > 0; {
		location, count := skills[0].Location, 0
		for ; len(skills) > 0 && skills[0].Location == location; skills = skills[1:] {
			count++
		}
		facts = append(facts, sandbox.Fact{Subject: "skills", Text: fmt.Sprintf("%d from %s", count, quote.Words(location))})
	}
	if kept := profile.Clean.NotSuppressed; kept != nil {
		facts = append(facts, sandbox.Fact{Subject: "not suppressed", Text: strings.Join(kept, "; ")})
	}
	return facts
}
