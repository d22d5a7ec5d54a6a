//go:build linux

package native

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/publicfile"
)

// toolPrefix starts the paths at which the daemon has the user's tools. Each Session has a /dev of its own, and so never sees those.
const toolPrefix = "/dev/.a13n-tool-"

// useHost gives the daemon the machine's files as they are, and has it confine each Session as under `do`:
// read-only, through overlays that no socket or FIFO works through, and with masks.
func (l *launching) useHost(h *host, spec sandbox.Spec, g generation) error {
	view := newHostView(h.Homes, filepath.SplitList(h.Variables["PATH"]), g.folder.data)
	view.withhold(l.settings.Bounds.Hidden)
	machine := &launch.Machine{Mounts: map[string]string{}, Links: view.links}
	for _, system := range view.mounts {
		if system.Place != "/etc" {
			machine.Mounts[system.Place] = system.Source
		}
	}
	settings := h.settings(l.request.Hostname)
	large, err := g.copyEtc(view)
	if err != nil {
		return err
	}
	large = slices.DeleteFunc(large, func(file shown) bool { return settings[file.Place] != "" })
	own := func(part, place string) *eipv1.BindMount {
		return &eipv1.BindMount{Source: path.Join(launch.UpperDirectory, part), Destination: place, ReadOnly: part == standInPart}
	}
	confinement := &eipv1.Confinement{ReadOnlyRoot: true, IsolateSockets: true, Mounts: []*eipv1.BindMount{
		own(homePart, h.Home), own(tmpPart, "/tmp"), own(varTmpPart, "/var/tmp"), own(standInPart, standInPath),
		{Source: sandbox.Workspace, Destination: sandbox.Workspace},
	}}
	if spec.Home != sandbox.HomeNone {
		// It stays as the launcher has mounted it. Through an overlay, later changes would not show.
		confinement.Mounts = append(confinement.Mounts, &eipv1.BindMount{Source: sandbox.HomePath, Destination: sandbox.HomePath})
	}
	if spec.AgentCache != "" { // likewise
		confinement.Mounts = append(confinement.Mounts, &eipv1.BindMount{Source: sandbox.AgentsPath, Destination: sandbox.AgentsPath})
	}
	for i, tool := range slices.Concat(h.Tools, large) {
		if staged := toolPrefix + strconv.Itoa(i); isUsable(tool.Source) && !view.isWithheld(tool.Source) {
			view.mounts, machine.Mounts[staged] = append(view.mounts, tool), tool.Source
			confinement.Mounts = append(confinement.Mounts, &eipv1.BindMount{Source: staged, Destination: tool.Place, ReadOnly: true})
		}
	}
	for i, shims := range h.Shims {
		for _, place := range view.placesOf(shims) {
			confinement.Mounts = append(confinement.Mounts, own(shimsPart(i), place))
		}
	}
	for _, hidden := range view.hidden() {
		confinement.Hidden = append(confinement.Hidden, view.placesOf(hidden)...)
	}
	private, err := h.private(view)
	if err != nil {
		return err
	}
	covered := slices.Concat(private, confinement.GetHidden())
	if i := slices.IndexFunc(covered, func(place string) bool { return !utf8.ValidString(place) }); i >= 0 {
		return fmt.Errorf("%q must be hidden, and cannot be named to the daemon since it is not UTF-8: rename it", covered[i])
	}
	for _, place := range private {
		confinement.Masks = append(confinement.Masks, &eipv1.Mask{Path: place})
	}
	for place, text := range settings {
		confinement.Masks = append(confinement.Masks, &eipv1.Mask{Path: place, Content: new(strings.ToValidUTF8(text, "?"))})
	}
	if l.request.Steps != nil {
		l.request.Steps.Home = h.Home
	}
	l.mapping, l.request.Machine = l.mapping.WithoutRoot(), machine
	l.settings.Account, l.settings.AnyUser = &envd.Account{UID: userns.UserID, GID: userns.UserID}, false
	l.settings.Directory, l.settings.Environment, l.settings.Confinement = sandbox.Workspace, h.Variables, confinement
	return nil
}

// private returns the places of the tools' credentials, and of what not everyone may read in /usr/local/etc.
func (h *host) private(view *hostView) (places []string, _ error) {
	localEtc, _ := hostpath.Follow("/usr/local/etc")
	paths, err := publicfile.PrivateIn(localEtc)
	for _, credentials := range h.Credentials {
		paths = append(paths, credentials.Paths()...)
	}
	for _, private := range paths {
		places = append(places, view.placesOf(private)...)
	}
	return places, err
}

// settings returns the texts that replace files of the machine's /etc, where it has them.
func (h *host) settings(hostname string) map[string]string {
	const id = userns.UserID
	// Debian's sets a PATH of its own for login shells.
	profile, _ := os.ReadFile("/etc/profile")
	return map[string]string{
		"/etc/hostname": hostname + "\n",
		"/etc/hosts":    fmt.Sprintf("127.0.0.1 localhost %s\n::1 localhost\n", hostname),
		"/etc/passwd":   othersIn("/etc/passwd") + fmt.Sprintf("%s:x:%d:%[2]d::%s:%s\n", hostAccount, id, h.Home, h.Variables["SHELL"]),
		"/etc/group":    othersIn("/etc/group") + fmt.Sprintf("%s:x:%d:\n", hostAccount, id),
		"/etc/profile":  fmt.Sprintf("%s\nexport PATH='%s'\n", profile, strings.ReplaceAll(h.Variables["PATH"], "'", `'\''`)),
	}
}

// othersIn returns the lines of passwd or group that have neither the name nor the ID of hostAccount.
func othersIn(database string) string {
	const idField = 2
	text, _ := os.ReadFile(database) // what cannot be read is not shown either
	var others strings.Builder
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) > idField && fields[0] != hostAccount && fields[idField] != strconv.Itoa(userns.UserID) {
			others.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return others.String()
}
