// Package presets builds presets on a real engine and with none, and runs commands in sandboxes made from them.
package presets
