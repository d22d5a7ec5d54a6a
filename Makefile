VERSION            ?= 0.1.0
SANDBOX_TEST_IMAGE ?= a13n-sandbox:local
SERVER_IMAGE       ?= a13n-server:local
# What the kubernetes driver's pods pull unless a setting names another: the sandbox image of this release, in a registry.
RELEASE_IMAGE      ?=
BASE_IMAGE         ?= debian:bookworm-slim
DOCKER_BUILD_FLAGS ?=
# The published clients need Python 3.13.
PYTHON             ?= python3.13
VENVS              ?= .cache/venvs
FUZZTIME           ?= 10s
PREFIX             ?= /usr/local
PLATFORMS          ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64

# Property tests draw the same cases in every run. Another RAPID_SEED draws others.
RAPID_SEED ?= 1

SOAK_DURATION ?= 10m
SOAK_SEED     ?= 1
SOAK_SESSIONS ?= 64

export SANDBOX_TEST_IMAGE RAPID_SEED

# The engine that the CLI would choose.
A13N_SANDBOX_ENGINE ?= $(shell command -v docker || command -v podman || echo docker)

# The daemon builds only for Linux. Elsewhere the CLI gets one with another name, to bring into containers.
PROGRAMS = ./cmd/a13n-sandbox $(if $(filter linux,$(shell go env GOOS)),./cmd/a13n-envd)

# These run on any system. The others need Linux, a shell or a daemon.
PORTABLE_TESTS := ./proto/nofollow $(addprefix ./cmd/internal/,child claim hostfile hostnames wincmd)

# gRPC's debug pages would link text/template, whose calls by name keep the linker from dropping any method.
GO_BUILD := CGO_ENABLED=0 go build -tags grpcnotrace -trimpath -buildvcs=false -ldflags '-s -w -X main.version=$(VERSION) -X a13n-sandbox/cmd/internal/driver/kubernetes.releaseImage=$(RELEASE_IMAGE)'
TOOL     := go tool -modfile=.tools/go.mod
BUF      := $(TOOL) buf --config .tools/buf.yaml
LINTERS  := $(VENVS)/lint/bin
SCRIPTS  := .ci/run .ci/docker-engine cmd/internal/driver/devcontainer/janitor.sh .tools/venv image/check image/presets/provision test/deploy/cluster test/limits/guest
SCRIPTS  += cmd/internal/fleet/steps.sh test/e2b/offline $(wildcard test/e2b/frameworks/task/*/*.sh)
SCRIPTS  += cmd/internal/workspace/review/follow.sh test/fuzz test/readme test/wine/enclose $(addprefix image/packaging/,image-tags pack stage debian/postinst debian/prerm)

PAGE       := cmd/a13n-sandbox/internal/appserver/page
PAGE_TOOLS := $(PAGE)/node_modules/.package-lock.json
PAGE_BUILT := $(dir $(PAGE))built/page/index.html
# Every Node.js that can run Vite has this feature: 20.19, 22.12 and later.
HAS_NODE   := $(filter true,$(shell command -v npm >/dev/null && node -p process.features.require_module 2>/dev/null))

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: $(if $(HAS_NODE),page) ## Build static bin/a13n-envd and bin/a13n-sandbox, with the page of ui if there is Node.js
	$(GO_BUILD) -o bin/ $(PROGRAMS)
	$(if $(filter linux,$(shell go env GOOS)),,GOOS=linux $(GO_BUILD) -o bin/a13n-envd-linux-$(shell go env GOARCH) ./cmd/a13n-envd)
	$(if $(filter windows,$(shell go env GOOS)),GOOS=linux $(GO_BUILD) -o bin/a13n-sandbox-linux-$(shell go env GOARCH) ./cmd/a13n-sandbox)

.PHONY: page
page: $(PAGE_BUILT) ## Build the page of ui, which a13n-sandbox embeds from then on

$(PAGE_BUILT): $(PAGE_TOOLS) $(PAGE)/index.html $(PAGE)/vite.config.ts $(wildcard $(PAGE)/src/* $(PAGE)/src/*/*)
	cd $(PAGE) && npm run --silent build

$(PAGE_TOOLS): $(PAGE)/package-lock.json
	cd $(PAGE) && npm ci --loglevel error --prefer-offline --no-audit --no-fund --no-update-notifier --ignore-scripts

.PHONY: install
# sudo often has no Go on its PATH. It then installs what make build left. Before 4.3, make needs the "||" to use a shell.
install: $(if $(shell command -v go || true),build) ## Install under PREFIX, /usr/local by default
	image/packaging/stage bin bin/a13n-sandbox "$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

.PHONY: dist
dist: build $(PLATFORMS:%=dist-%) ## Build reproducible archives and .deb packages in dist/
	image/packaging/pack $(VERSION) bin/a13n-sandbox dist $(PLATFORMS)

dist-linux-%: page
	GOOS=linux GOARCH=$* $(GO_BUILD) -o dist/build/linux-$*/ ./cmd/a13n-envd ./cmd/a13n-sandbox

dist-darwin-%: page
	GOOS=darwin GOARCH=$* $(GO_BUILD) -o dist/build/darwin-$*/ ./cmd/a13n-sandbox
	GOOS=linux GOARCH=$* $(GO_BUILD) -o dist/build/darwin-$*/a13n-envd-linux-$* ./cmd/a13n-envd

dist-windows-%: page
	GOOS=windows GOARCH=$* $(GO_BUILD) -o dist/build/windows-$*/ ./cmd/a13n-sandbox
	GOOS=linux GOARCH=$* $(GO_BUILD) -o dist/build/windows-$*/a13n-envd-linux-$* ./cmd/a13n-envd
	GOOS=linux GOARCH=$* $(GO_BUILD) -o dist/build/windows-$*/a13n-sandbox-linux-$* ./cmd/a13n-sandbox

.PHONY: demo
demo: build ## Run a command and a file round trip through the daemon
	go run ./proto/client/example bin/a13n-envd

.PHONY: test
test: ## Run the Go tests; RACE=1 adds the race detector
	go test -timeout 30m $(if $(filter 1,$(RACE)),-race) ./...

.PHONY: test-readme
test-readme: ## Run the README's commands, as a new user would
	test/readme

.PHONY: test-app test-app-scale app-picture
test-app: page ## Drive the page of ui in Chromium, as root
	SANDBOX_TEST_APP='life safety' go test -timeout 30m -count=1 -v ./test/app

test-app-scale: page ## The same with 500 sandboxes, 5,000 steps and huge diffs
	SANDBOX_TEST_APP=scale go test -timeout 60m -count=1 -v ./test/app

app-picture: page ## Take the README's picture of the page
	SANDBOX_TEST_APP=picture go test -count=1 -v ./test/app

.PHONY: test-terminals
test-terminals: ## Start each real agent on a terminal, against the mock model
	SANDBOX_TEST_AGENT_TERMINALS=1 go test -timeout 30m -count=1 -run 'OnATerminal|CleanRoom' ./test/agents

.PHONY: test-drivers
test-drivers: image-sandbox ## Run all of drivertest, natively, on Docker and on the stand-ins for macOS and Windows
	SANDBOX_TEST_DRIVERS=all go test -timeout 30m -count=1 ./cmd/internal/driver/apple ./test/apple
	SANDBOX_TEST_DRIVERS=all go test -timeout 60m -count=1 ./cmd/internal/driver/native ./cmd/internal/driver/container
	SANDBOX_TEST_DRIVERS=all go test -timeout 60m -count=1 ./cmd/internal/driver/wsl ./cmd/internal/driver/wsb
	SANDBOX_TEST_DRIVERS=all go test -count=1 -run ThroughWSL ./cmd/a13n-sandbox/internal/mcpserver
	SANDBOX_TEST_DRIVERS=all BASE_IMAGE=$(BASE_IMAGE) go test -timeout 30m -count=1 -run NoImageFromAClone ./test/sandboxes

.PHONY: test-firewall
test-firewall: image-sandbox ## Check what a container's network refuses, and what a prune spares, on an engine of the test's own
	SANDBOX_TEST_DRIVERS=all go test -timeout 30m -count=1 -run OnAnEngineOfItsOwn ./test/sandboxes

.PHONY: test-podman
test-podman: image-sandbox ## Run drivertest and the tests of named sandboxes under Podman, less the one that builds a preset
	docker save $(SANDBOX_TEST_IMAGE) | podman load --quiet
	sed '/^\[containers\]/r test/sandboxes/ulimits.conf' /usr/share/containers/containers.conf >dist/containers.conf
	SANDBOX_TEST_DRIVERS=all SANDBOX_TEST_ENGINE=podman CONTAINERS_CONF=$(CURDIR)/dist/containers.conf \
		go test -timeout 60m -count=1 -p 1 -skip AnAgent ./cmd/internal/driver/container ./test/sandboxes

.PHONY: test-native-presets
test-native-presets: ## Build the presets with no engine, as root, with a range of IDs and with one UID
	SANDBOX_TEST_NATIVE_PRESETS='root range single' go test -timeout 40m -count=1 -run Native ./test/presets

.PHONY: test-large
test-large: ## Copy a tree of 50,000 files and 1 GiB in and out, and open 1,000 Sessions
	SANDBOX_TEST_LARGE=1 go test -timeout 30m -run 'HugeTree|ManySessions' ./test/interactive ./test/e2e

.PHONY: test-dist
test-dist: ## Build a release twice, and install it in each way
	SANDBOX_TEST_DIST=1 BASE_IMAGE=$(BASE_IMAGE) go test -timeout 30m -count=1 ./test/packaging

.PHONY: test-portable
test-portable: ## Run the tests that need no Linux, as on macOS and Windows
	go test $(PORTABLE_TESTS)

.PHONY: test-wine
test-wine: dist-windows-amd64 ## Run the Windows build under Wine, and copy and apply on exFAT, as root
	GOOS=windows test/wine/enclose go test -count=1 -exec wine $(PORTABLE_TESTS)
	SANDBOX_TEST_WINDOWS_PROGRAMS=$(CURDIR)/dist/build/windows-amd64 test/wine/enclose go test -timeout 30m -count=1 ./test/wine

.PHONY: test-cgroup2
test-cgroup2: ## Run the tests of limits on cgroup v2, in a QEMU guest
	test/limits/guest

.PHONY: test-deploy
test-deploy: image-probe ## Run the Kubernetes and Compose files, under Docker and on a one-node cluster
	SANDBOX_TEST_DEPLOY=1 go test -count 1 -timeout 30m ./test/deploy
	test/deploy/cluster go test -count 1 -timeout 30m ./test/deploy

.PHONY: test-kubernetes
test-kubernetes: build image-server ## Run drivertest, the CLI, the server and E2B's SDK on the kubernetes driver, on a one-node cluster
	.tools/venv $(PYTHON) $(VENVS)/e2b -r test/interop/requirements.txt -r test/e2b/requirements.txt
	SANDBOX_TEST_DRIVERS=all test/deploy/cluster go test -count 1 -timeout 90m ./cmd/internal/driver/kubernetes
	SANDBOX_TEST_SERVER_IMAGE=$(SERVER_IMAGE) test/deploy/cluster go test -count 1 -timeout 30m -run Driver ./test/deploy
	SANDBOX_TEST_DRIVER=kubernetes A13N_SANDBOX_KUBERNETES_NAMESPACE=default A13N_SANDBOX_KUBERNETES_IMAGE=$(SANDBOX_TEST_IMAGE) \
		test/deploy/cluster $(VENVS)/e2b/bin/pytest test/e2b

.PHONY: soak
soak: ## Keep Sessions at work under faults, for SOAK_DURATION with SOAK_SEED, and look for leaks
	go test -count 1 -timeout 0 -v ./test/soak -duration $(SOAK_DURATION) -seed $(SOAK_SEED) -sessions $(SOAK_SESSIONS)

.PHONY: fuzz
fuzz: ## Run each fuzz target for FUZZTIME; FUZZ=PATTERN chooses some
	test/fuzz $(FUZZTIME) '$(FUZZ)'

.PHONY: bench
bench: build ## Measure the hot paths against their floors; BENCH_FLAGS="-run ^Sandbox" chooses some
	go run ./test/bench $(BENCH_FLAGS)

.PHONY: lint lint-go lint-page lint-proto lint-scripts
lint: lint-go lint-for-darwin-arm64 lint-for-windows-amd64 lint-page lint-proto lint-scripts ## Check Go, TypeScript, protobuf, Python and shell code

lint-go:
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)) && test -z "$$unformatted" \
		|| { echo "run gofmt -w on:" $$unformatted >&2; exit 1; }
	go vet ./...
	$(TOOL) golangci-lint run --allow-parallel-runners

# The CLI's packages on another system. There, what only Linux uses would count as unused.
lint-for-%:
	linter=$$($(TOOL) -n golangci-lint) && export GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) \
		&& packages=$$(go list -deps ./cmd/a13n-sandbox | sed -n 's|^a13n-sandbox/|./|p') \
		&& go vet $$packages && "$$linter" run --allow-parallel-runners --disable nolintlint,unparam,unused $$packages

lint-page: $(PAGE_TOOLS)
	cd $(PAGE) && npm run --silent lint

lint-proto:
	$(BUF) lint
	$(BUF) format --diff --exit-code

lint-scripts:
	.tools/venv $(PYTHON) $(VENVS)/lint -r .tools/requirements.txt -r test/interop/requirements.txt -r test/mcp/requirements.txt -r test/e2b/requirements.txt
	shellcheck $(SCRIPTS)
	go tool -modfile=.tools/actionlint.mod actionlint .github/workflows/*.yml
	$(LINTERS)/ruff check --no-cache test/interop test/mcp test/e2b image/presets
	$(LINTERS)/ruff format --no-cache --diff test/interop test/mcp test/e2b image/presets
	$(LINTERS)/mypy --config-file test/interop/pyproject.toml --cache-dir $(VENVS)/lint/mypy-cache test/interop
	$(LINTERS)/mypy --config-file test/mcp/pyproject.toml --cache-dir $(VENVS)/lint/mypy-cache-mcp test/mcp
	$(LINTERS)/mypy --config-file test/e2b/pyproject.toml --cache-dir $(VENVS)/lint/mypy-cache-e2b $(addprefix test/e2b/,bench.py conftest.py server.py) image/presets

.PHONY: vulncheck
vulncheck: ## Look for known vulnerabilities that our code can reach; it asks vuln.go.dev
	go tool -modfile=.tools/govulncheck.mod govulncheck ./...

.PHONY: generate
generate: ## Format the .proto files and regenerate Go code from them
	$(BUF) format --write
	$(BUF) generate --template .tools/buf.gen.yaml

.PHONY: generate-check
generate-check: ## Fail if the generated code is not current
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT \
		&& $(BUF) generate --template .tools/buf.gen.yaml --output "$$fresh" \
		&& for file in $$(find . -name '*.pb.go' -not -path './.*'; cd "$$fresh" && find . -type f); do \
			cmp "$$file" "$$fresh/$$file" || { echo "$$file is not current: run make generate" >&2; exit 1; }; \
		done

# The daemon is built for the engine, which may be another machine or a virtual one. Podman and Docker each tell that in their own way.
.PHONY: image-sandbox
image-sandbox: ## Build the image a13n-sandbox:local
	arch=$$($(A13N_SANDBOX_ENGINE) info --format '{{.Host.Arch}}' 2>/dev/null) \
		|| arch=$$($(A13N_SANDBOX_ENGINE) version --format '{{.Server.Arch}}') \
		&& GOOS=linux GOARCH=$$arch $(GO_BUILD) -o dist/image/ ./cmd/a13n-envd
	chmod 0755 dist/image/a13n-envd
	$(A13N_SANDBOX_ENGINE) build $(DOCKER_BUILD_FLAGS) --build-arg BASE_IMAGE=$(BASE_IMAGE) --file image/Dockerfile --tag $(SANDBOX_TEST_IMAGE) .

.PHONY: image-cli
image-cli: image-sandbox
	GOOS=linux GOARCH=$$(go version -m dist/image/a13n-envd | sed -n 's/.*GOARCH=//p') $(GO_BUILD) -o dist/image/ ./cmd/a13n-sandbox
	chmod 0755 dist/image/a13n-sandbox

.PHONY: image-server
image-server: image-cli ## Build the image a13n-server:local, which serves sandboxes on Kubernetes
	$(A13N_SANDBOX_ENGINE) build $(DOCKER_BUILD_FLAGS) --build-arg SANDBOX_IMAGE=$(SANDBOX_TEST_IMAGE) --file image/kubernetes/server/Dockerfile --tag $(SERVER_IMAGE) .

.PHONY: image-probe
image-probe: image-cli ## Build the image a13n-probe:local, which runs probes
	$(A13N_SANDBOX_ENGINE) build $(DOCKER_BUILD_FLAGS) --build-arg SANDBOX_IMAGE=$(SANDBOX_TEST_IMAGE) --file image/probe/Dockerfile --tag a13n-probe:local .

.PHONY: image-check-sandbox
image-check-sandbox: build image-sandbox ## Build the image and check it under Docker's default permissions
	image/check bin/a13n-sandbox $(SANDBOX_TEST_IMAGE)

.PHONY: test-mcp
test-mcp: build image-sandbox ## Drive the MCP server with the official client for Python
	.tools/venv $(PYTHON) $(VENVS)/mcp -r test/interop/requirements.txt -r test/mcp/requirements.txt
	$(VENVS)/mcp/bin/pytest test/mcp

.PHONY: test-e2b
test-e2b: build ## Drive the API server with E2B's newest SDK for Python, as root
	.tools/venv $(PYTHON) $(VENVS)/e2b -r test/interop/requirements.txt -r test/e2b/requirements.txt
	test/e2b/offline base $(VENVS)/e2b/bin/pytest test/e2b

.PHONY: test-e2b-all
test-e2b-all: test-e2b ## Also with its other SDKs, its code interpreter and four frameworks
	.tools/venv $(PYTHON) $(VENVS)/e2b-pinned -r test/interop/requirements.txt -r test/e2b/requirements-pinned.txt
	test/e2b/offline base $(VENVS)/e2b-pinned/bin/pytest test/e2b
	cd test/e2b/node && npm ci --silent --no-audit --no-fund --ignore-scripts && node_modules/.bin/tsc
	test/e2b/offline code-interpreter-v1 $(VENVS)/e2b/bin/pytest test/e2b/node test/e2b/interpreter
	set -e; for name in inspect langchain openai_agents harbor; do \
		.tools/venv $(PYTHON) $(VENVS)/e2b-$$name -r test/interop/requirements.txt -r test/e2b/frameworks/requirements-$$name.txt; \
		test/e2b/offline base $(VENVS)/e2b-$$name/bin/pytest test/e2b/frameworks/test_$$name.py; \
	done

.PHONY: interop
interop: build image-sandbox ## Drive the daemon and the image with the published Python clients and Hosts
	$(PYTHON) test/interop/matrix.py --venvs $(VENVS) $(INTEROP_FLAGS)
