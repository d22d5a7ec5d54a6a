version: v2
plugins:
  - local: [go, tool, -modfile=.tools/go.mod, protoc-gen-go]
    out: .
    opt: module=a13n-sandbox
  - local: [go, run, ./proto/client/internal/gencalls]
    strategy: all
    out: .
    opt: module=a13n-sandbox
