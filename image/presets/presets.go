// Package presets holds the built-in presets. docs/presets.md describes their format.
package presets

import "embed"

// Files holds NAME.toml for each preset.
//
//go:embed *.toml
var Files embed.FS

// Programs holds NAME.py for each preset that installs a program of ours. The preset's script finds it at "$0.py".
//
//go:embed *.py
var Programs embed.FS

// Provision is the Bash script through which a preset's build runs each step.
//
//go:embed provision
var Provision []byte
