version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # Which of our folders each may import. Tests are held to it too.
    depguard:
      rules:
        proto:
          files: ["${config-path}/proto/**"]
          list-mode: lax
          allow: [a13n-sandbox/proto]
          deny: [{pkg: a13n-sandbox/, desc: proto imports nothing else of ours}]
        identity:
          files: ["${config-path}/identity/**"]
          list-mode: lax
          allow: [a13n-sandbox/identity]
          deny: [{pkg: a13n-sandbox/, desc: identity imports nothing else of ours}]
        egress:
          files: ["${config-path}/egress/**"]
          list-mode: lax
          allow: [a13n-sandbox/egress, a13n-sandbox/proto]
          deny: [{pkg: a13n-sandbox/, desc: egress imports only proto}]
        session:
          files: ["${config-path}/session/**"]
          list-mode: lax
          allow: [a13n-sandbox/session, a13n-sandbox/proto, a13n-sandbox/identity, a13n-sandbox/egress]
          deny: [{pkg: a13n-sandbox/, desc: "session imports only proto, identity and egress"}]
        daemon:
          files: ["${config-path}/daemon/**"]
          list-mode: lax
          allow: [a13n-sandbox/daemon, a13n-sandbox/session, a13n-sandbox/proto, a13n-sandbox/identity, a13n-sandbox/egress]
          deny: [{pkg: a13n-sandbox/, desc: "daemon imports only session, proto, identity and egress"}]
        envd:
          files: ["${config-path}/cmd/a13n-envd/**"]
          list-mode: lax
          allow:
            - a13n-sandbox/cmd/a13n-envd
            - a13n-sandbox/cmd/internal/firstgc
            - a13n-sandbox/cmd/internal/launch
            - a13n-sandbox/cmd/internal/userns
            - a13n-sandbox/daemon
            - a13n-sandbox/egress
            - a13n-sandbox/session
            - a13n-sandbox/proto/archive/tartree
            - a13n-sandbox/proto/cgroupfs
            - a13n-sandbox/proto/freeze
            - a13n-sandbox/proto/owntree
            - a13n-sandbox/proto/sharedfile
            - a13n-sandbox/proto/wire
          deny: [{pkg: a13n-sandbox/, desc: every Session pays for what a13n-envd links}]
        cli:
          files: ["${config-path}/cmd/a13n-sandbox/**"]
          list-mode: lax
          allow: [a13n-sandbox/cmd/a13n-sandbox, a13n-sandbox/cmd/internal, a13n-sandbox/proto, a13n-sandbox/image, a13n-sandbox/test/programs]
          deny: [{pkg: a13n-sandbox/, desc: the CLI reaches a sandbox only through proto/client}]
        shared:
          files: ["${config-path}/cmd/internal/**"]
          list-mode: lax
          allow: [a13n-sandbox/cmd/internal, a13n-sandbox/image, a13n-sandbox/proto, a13n-sandbox/test/programs]
          deny: [{pkg: a13n-sandbox/, desc: what lies under the faces imports only proto and image}]
        model:
          files: ["${config-path}/cmd/internal/**", "!${config-path}/cmd/internal/driver/**"]
          list-mode: lax
          deny: [{pkg: a13n-sandbox/cmd/internal/driver, desc: the model and what drivers share know no driver}]
        drivers:
          files: ["${config-path}/cmd/internal/driver/**", "!$test"]
          list-mode: lax
          deny: [{pkg: a13n-sandbox/cmd/internal/driver, desc: a driver imports no other}]
        faces:
          files: ["${config-path}/cmd/a13n-sandbox/**", "!${config-path}/cmd/a13n-sandbox/internal/drivers/**"]
          list-mode: lax
          deny: [{pkg: a13n-sandbox/cmd/internal/driver, desc: a face knows a driver only through package drivers}]
        image:
          files: ["${config-path}/image/**"]
          list-mode: lax
          allow: [a13n-sandbox/image, a13n-sandbox/proto]
          deny: [{pkg: a13n-sandbox/, desc: image imports only proto}]
        test:
          files: ["${config-path}/test/**"]
          list-mode: lax
          allow: [a13n-sandbox/test, a13n-sandbox/proto, a13n-sandbox/image/imagetest]
          deny: [{pkg: a13n-sandbox/, desc: end-to-end tests see only the built binaries and proto}]
        cli-libraries:
          files: ["$all", "!${config-path}/cmd/a13n-sandbox/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/spf13, desc: only a face parses a command line}
    errcheck:
      exclude-functions:
        - golang.org/x/sys/unix.Close
    gocritic:
      disabled-checks: [ifElseChain]
    misspell:
      locale: "" # Either English: the protocol says "cancelled".
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - comments
      - std-error-handling
    rules:
      - path: _test\.go$
        linters: [unparam]
      - linters: [revive]
        text: "^unused-parameter:"

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
