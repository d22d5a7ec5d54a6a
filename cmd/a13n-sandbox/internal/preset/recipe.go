package preset

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"a13n-sandbox/image/presets"
)

const (
	// stage is where the build's own files lie in the image until its last step.
	stage           = "/var/tmp/a13n-preset/"
	authoritiesFile = "authorities.pem"
)

// A recipe is the files of a build, by name. It depends on nothing but a preset's content.
type recipe map[string][]byte

// recipe returns nil if p adds nothing to the base.
func (p *Preset) recipe() recipe {
	r := recipe{"provision": presets.Provision}
	var steps, path []string
	// Packages come first, so that presets which include the same one share its layer.
	for _, f := range p.files {
		if len(f.Packages) > 0 {
			steps = append(steps, provision("packages", f.Packages...))
		}
		path = append(path, f.Path...)
	}
	env := p.env()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		steps = append(steps, fmt.Sprintf(`ENV %s="%s"`, name, literal.Replace(env[name])))
	}
	// At the end: the account may write these directories, and root finds the daemon by the same PATH.
	if len(path) > 0 {
		steps = append(steps, fmt.Sprintf(`ENV PATH="$PATH:%s"`, literal.Replace(strings.Join(path, ":"))))
	}
	for i, f := range p.files {
		if strings.TrimSpace(f.Script) != "" {
			name := fmt.Sprintf("script-%d", i+1)
			r[name] = []byte(f.Script)
			steps = append(steps, "COPY "+name+" "+stage, provision("script", stage+name))
		}
	}
	if len(steps) == 0 {
		return nil
	}
	r["Dockerfile"] = []byte(strings.Join(slices.Concat(
		[]string{"ARG BASE=scratch", "FROM ${BASE}", "COPY provision " + authoritiesFile + " " + stage},
		steps,
		[]string{"RUN rm -r " + stage, ""},
	), "\n"))
	return r
}

// literal escapes what a Dockerfile would interpret between double quotes.
var literal = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`)

// provision returns a step that no shell parses. No argument has a character that JSON escapes.
func provision(verb string, args ...string) string {
	return fmt.Sprintf(`RUN ["bash", "%sprovision", "%s", "%s"]`, stage, verb, strings.Join(args, `", "`))
}

// image names what r makes of a base.
func (r recipe) image(baseID string) string {
	hash := sha256.New()
	fmt.Fprintln(hash, baseID)
	for _, name := range slices.Sorted(maps.Keys(r)) {
		fmt.Fprintf(hash, "%s %q\n", name, r[name])
	}
	return fmt.Sprintf("a13n-sandbox-preset:%x", hash.Sum(nil)[:10])
}
