name: Pull request

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: lint, command: make lint generate-check}
          - {name: vulnerabilities, command: make vulncheck}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: .tools/go.mod
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: ${{ matrix.command }}

  # As an ordinary account on cgroup v2, which is what users are.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: .tools/go.mod
      - name: Allow user namespaces to the programs that the tests build
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: make image-check-sandbox
      # With CI=true a test that needs root would fail instead of skipping.
      - run: make test RACE=1 CI=

  # These runners can start no virtual machine, and so no sandbox.
  portable:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: macOS, runner: macos-15}
          - {name: Windows, runner: windows-2025}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: .tools/go.mod
      - run: go vet ./cmd/a13n-sandbox/...
      - run: make test-portable
      - run: go run ./cmd/a13n-sandbox --help
