// Package presets holds the built-in presets. docs/presets.md describes their format.
package presets

import "embed"

// Files holds NAME.toml for each preset.
//
//go:embed *.toml
var Files embed.FS

// Provision is the Bash script through which a preset's build runs each step.
//
//go:embed provision
var Provision []byte
