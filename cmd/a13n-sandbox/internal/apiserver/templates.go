package apiserver

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/guest"
	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A template's ID is its name.
func (x *exchange) template() string {
	x.line.Target = x.r.PathValue("template")
	return x.line.Target
}

func (x *exchange) errNoTemplate() error {
	return problemf(http.StatusNotFound, "the template %.128q was not found", x.template())
}

func (x *exchange) deleteTemplate() error {
	if err := x.fleet.DeleteTemplate(x.r.Context(), x.owner, x.template()); err != nil {
		return err
	}
	return x.noContent()
}

// readTemplate serves two routes that a pattern cannot tell apart: /templates/aliases/NAME and /templates/NAME/PART.
func (x *exchange) readTemplate() error {
	switch part := x.r.PathValue("part"); {
	case x.template() == "aliases":
		x.r.SetPathValue("template", part)
		return x.findTemplate()
	case part == "tags":
		return x.listTags()
	case part == "builds":
		return x.listBuilds()
	default:
		return x.notOffered()
	}
}

func (x *exchange) findTemplate() error {
	name := x.template()
	isPreset := x.fleet.HasPreset(name)
	if hasTag := strings.Contains(name, ":"); !isPreset && (x.fleet.Snapshots(x.owner, name) == nil || hasTag && x.fleet.FindSnapshot(x.owner, name) == nil) {
		return x.errNoTemplate()
	}
	connect.Reply(x.w, http.StatusOK, struct {
		ID     string `json:"templateID"`
		Public bool   `json:"public"`
	}{fleet.Untagged(name), isPreset})
	return nil
}

func tagsOf(names []string) (tags []string) {
	for _, name := range names {
		_, tag, _ := strings.Cut(name, ":")
		tags = append(tags, tag)
	}
	return tags
}

type tagRow struct {
	Tag     string    `json:"tag"`
	BuildID string    `json:"buildID"`
	Created time.Time `json:"createdAt"`
}

// listTags has those of the builds that are under way too, so that a second client can wait for one.
func (x *exchange) listTags() error {
	var rows []tagRow
	for _, b := range x.fleet.Builds(x.owner, x.template()) {
		for _, tag := range tagsOf(b.Names) {
			if state := b.Progress().State; (state == fleet.Ready || state == fleet.Building) && !slices.ContainsFunc(rows, func(row tagRow) bool { return row.Tag == tag }) {
				rows = append(rows, tagRow{tag, b.ID, b.Created})
			}
		}
	}
	if rows == nil {
		return x.errNoTemplate()
	}
	connect.Reply(x.w, http.StatusOK, rows)
	return nil
}

func (x *exchange) addTags() error {
	var asked struct {
		Target string   `json:"target"`
		Tags   []string `json:"tags"`
	}
	if err := read(x, &asked); err != nil {
		return err
	}
	x.line.Target = asked.Target
	tagged, err := x.fleet.Tag(x.r.Context(), x.owner, asked.Target, asked.Tags)
	if err != nil {
		return err
	}
	connect.Reply(x.w, http.StatusCreated, struct {
		Tags    []string `json:"tags"`
		BuildID string   `json:"buildID"`
	}{asked.Tags, cmp.Or(tagged.Build, "00000000-0000-0000-0000-000000000000")})
	return nil
}

func (x *exchange) removeTags() error {
	var asked struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := read(x, &asked); err != nil {
		return err
	}
	x.line.Target = asked.Name
	if err := x.fleet.Untag(x.r.Context(), x.owner, asked.Name, asked.Tags); err != nil {
		return err
	}
	return x.noContent()
}

type buildRow struct {
	BuildID     string           `json:"buildID"`
	Status      fleet.BuildState `json:"status"`
	Created     time.Time        `json:"createdAt"`
	Updated     time.Time        `json:"updatedAt"`
	CPUCount    uint64           `json:"cpuCount"`
	MemoryMB    uint64           `json:"memoryMB"`
	EnvdVersion string           `json:"envdVersion"`
	Tags        []string         `json:"tags"`
}

func (s *server) rowOfBuild(b *fleet.Build) buildRow {
	cores, memoryBytes := s.sizeOf(sandbox.Spec{Millicores: b.Millicores, MemoryBytes: b.MemoryBytes})
	return buildRow{b.ID, b.Progress().State, b.Created, b.Created, cores, memoryBytes >> 20, guest.Version, tagsOf(b.Names)}
}

func (x *exchange) listBuilds() error {
	var rows []buildRow
	for _, b := range x.fleet.Builds(x.owner, x.template()) {
		rows = append(rows, x.rowOfBuild(b))
	}
	if rows == nil {
		return x.errNoTemplate()
	}
	return replyPage(x, rows, func(row buildRow) string { return placeOf(row.Created, row.BuildID) })
}

type templateRow struct {
	ID           string           `json:"templateID"`
	Names        []string         `json:"names"`
	Public       bool             `json:"public"`
	IsDefault    bool             `json:"isDefault"`
	Created      time.Time        `json:"createdAt"`
	Updated      time.Time        `json:"updatedAt"`
	BuildCount   int              `json:"buildCount"`
	BuildStatus  fleet.BuildState `json:"buildStatus"`
	DefaultBuild *buildRow        `json:"defaultBuild,omitzero"`
	// These three are not kept.
	CreatedBy   *string    `json:"createdBy"`
	LastSpawned *time.Time `json:"lastSpawnedAt"`
	SpawnCount  int        `json:"spawnCount"`
}

// templateRows takes builds with the latest first.
func (s *server) templateRows(builds []*fleet.Build) (rows []templateRow) {
	for _, b := range builds {
		name, build := fleet.Untagged(b.Names[0]), s.rowOfBuild(b)
		i := slices.IndexFunc(rows, func(row templateRow) bool { return row.ID == name })
		if i < 0 {
			i, rows = len(rows), append(rows, templateRow{ID: name, Names: []string{name}, Updated: b.Created, BuildStatus: build.Status})
		}
		if rows[i].Created, rows[i].BuildCount = b.Created, rows[i].BuildCount+1; build.Status == fleet.Ready && slices.Contains(build.Tags, fleet.DefaultTag) {
			rows[i].DefaultBuild = &build
		}
	}
	return rows
}

func (x *exchange) listTemplates() error {
	return replyPage(x, x.templateRows(x.fleet.Builds(x.owner, "")), func(row templateRow) string { return placeOf(row.Created, row.ID) })
}

func (x *exchange) describeTemplate() error {
	rows := x.templateRows(x.fleet.Builds(x.owner, x.template()))
	if rows == nil {
		return x.errNoTemplate()
	}
	connect.Reply(x.w, http.StatusOK, rows[0])
	return nil
}
