TOOL := go tool -modfile=.tools/go.mod
BUF  := $(TOOL) buf --config .tools/buf.yaml

.PHONY: generate
generate: ## Regenerate Go code from the .proto files
	$(BUF) generate --template .tools/buf.gen.yaml
