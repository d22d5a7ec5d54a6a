package apiserver

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/cmd/internal/quota"
)

// uploadTime is how long the URL of an upload can be used.
const uploadTime = time.Hour

func (x *exchange) newBuild() error {
	var asked struct {
		Name     string   `json:"name"`
		Alias    string   `json:"alias"`
		Tags     []string `json:"tags"`
		CPUCount uint16   `json:"cpuCount"`
		MemoryMB uint32   `json:"memoryMB"`
		// These ask for room, and narrow nothing.
		MaxCPUCount   uint32 `json:"maxCpuCount"`
		MaxMemoryMB   uint32 `json:"maxMemoryMB"`
		MinFreeDiskMB uint32 `json:"minFreeDiskMb"`
	}
	if err := read(x, &asked); err != nil {
		return err
	}
	name := cmp.Or(asked.Name, asked.Alias)
	b := &fleet.Build{Owner: x.owner, Names: fleet.NamesOf(name, asked.Tags), MemoryBytes: uint64(asked.MemoryMB) << 20, Millicores: uint64(asked.CPUCount) * 1000}
	if x.line.Target = name; (b.Names == nil || strings.Contains(name, ":")) && !slices.Contains(b.Names, fleet.Tagged(name)) {
		b.Names = append(b.Names, fleet.Tagged(name))
	}
	if err := x.fleet.NewBuild(b); err != nil {
		return err
	}
	template := []string{fleet.Untagged(name)}
	connect.Reply(x.w, http.StatusAccepted, struct {
		ID      string   `json:"templateID"`
		BuildID string   `json:"buildID"`
		Public  bool     `json:"public"`
		Names   []string `json:"names"`
		Aliases []string `json:"aliases"`
		Tags    []string `json:"tags"`
	}{template[0], b.ID, false, template, template, tagsOf(b.Names)})
	return nil
}

type stepRequest struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash"`
	Force     bool     `json:"force"`
	// Others has what the SDKs keep for themselves.
	Others map[string]jsontext.Value `json:",inline"`
}

func (x *exchange) startBuild() error {
	var asked struct {
		FromImage    string          `json:"fromImage"`
		FromTemplate string          `json:"fromTemplate"`
		Registry     *jsontext.Value `json:"fromImageRegistry"`
		Force        bool            `json:"force"`
		Steps        []stepRequest   `json:"steps"`
		StartCmd     string          `json:"startCmd"`
		ReadyCmd     string          `json:"readyCmd"`
	}
	b, err := x.fleet.FindBuild(x.owner, x.r.PathValue("build"))
	if err = cmp.Or(read(x, &asked), err); err != nil {
		return err
	} else if x.line.Target = b.Names[0] + " from " + cmp.Or(asked.FromImage, asked.FromTemplate); asked.Registry != nil {
		return errNotOffered("logins to a registry: its operator can name one with --allow-image, which then gets the operator's own")
	}
	recipe := fleet.Recipe{Image: asked.FromImage, Template: asked.FromTemplate, Force: asked.Force, Start: asked.StartCmd, ReadyWhen: asked.ReadyCmd}
	for _, step := range asked.Steps {
		recipe.Steps = append(recipe.Steps, fleet.Step{Kind: step.Type, Arguments: step.Args, Files: step.FilesHash, Force: step.Force})
	}
	if err := x.fleet.StartBuild(b, recipe); err != nil {
		return err
	}
	x.w.WriteHeader(http.StatusAccepted)
	return nil
}

type logEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
	Step      string    `json:"step"`
}

type buildFailure struct {
	Message string `json:"message"`
	Step    string `json:"step"`
}

type buildStatus struct {
	TemplateID string           `json:"templateID"`
	BuildID    string           `json:"buildID"`
	Status     fleet.BuildState `json:"status"`
	Logs       []string         `json:"logs"`
	LogEntries []logEntry       `json:"logEntries"`
	Reason     *buildFailure    `json:"reason,omitzero"`
}

func (x *exchange) buildStatus() error {
	b, err := x.fleet.FindBuild(x.owner, x.r.PathValue("build"))
	if err != nil {
		return err
	}
	x.line.Target = b.Names[0]
	progress := b.Progress()
	offset, _ := strconv.ParseUint(x.r.URL.Query().Get("logsOffset"), 10, 31)
	limit, _ := strconv.ParseUint(x.r.URL.Query().Get("limit"), 10, 31)
	lines := progress.Log[min(int(offset), len(progress.Log)):]
	status := buildStatus{TemplateID: fleet.Untagged(b.Names[0]), BuildID: b.ID, Status: progress.State}
	for _, line := range lines[:min(len(lines), int(cmp.Or(limit, maxPage)))] {
		status.LogEntries = append(status.LogEntries, logEntry{line.Time, "info", line.Text, line.Step})
	}
	if progress.State == fleet.Failed {
		status.Reason = &buildFailure{progress.Failure, progress.Step}
	}
	connect.Reply(x.w, http.StatusOK, status)
	return nil
}

// offerUpload gives a URL that needs no key, since the SDKs send none there.
func (x *exchange) offerUpload() error {
	hash, scheme := x.r.PathValue("hash"), "http"
	if x.line.Target = hash; x.r.TLS != nil || x.r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	query := url.Values{"owner": {x.owner}, "hash": {hash}, "until": {fmt.Sprint(time.Now().Add(uploadTime).Unix())}}
	query.Set("signature", x.signUpload(query))
	connect.Reply(x.w, http.StatusCreated, struct {
		Present bool   `json:"present"`
		URL     string `json:"url"`
	}{x.fleet.Uploads.Has(x.owner, hash), (&url.URL{Scheme: scheme, Host: x.r.Host, Path: "/uploads", RawQuery: query.Encode()}).String()})
	return nil
}

func (s *server) signUpload(query url.Values) string {
	mac := hmac.New(sha256.New, []byte(s.uploadKey))
	fmt.Fprintf(mac, "%q %q %q", query.Get("owner"), query.Get("hash"), query.Get("until"))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func (s *server) upload(w http.ResponseWriter, r *http.Request) {
	query, line := r.URL.Query(), s.begin("template.upload")
	var err error
	if until, _ := strconv.ParseInt(query.Get("until"), 10, 64); !equal(query.Get("signature"), s.signUpload(query)) || until < time.Now().Unix() {
		err = problemf(http.StatusUnauthorized, "the upload's URL is not this server's, or has expired")
	} else if line.Principal, line.Target = principalOf("key", query.Get("owner")), query.Get("hash"); r.ContentLength > fleet.MaxUploadBytes {
		err = problemf(http.StatusRequestEntityTooLarge, "the files of one COPY are at most %d bytes", int64(fleet.MaxUploadBytes))
	} else {
		err = s.admit(w, r, caller{owner: query.Get("owner")}, func(*quota.Claim) error {
			return s.fleet.Uploads.Put(query.Get("owner"), query.Get("hash"), r.Body)
		})
	}
	if err != nil {
		refuse(w, r, err)
	}
	s.finish(line, err)
}
