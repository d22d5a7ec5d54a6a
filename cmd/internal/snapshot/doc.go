// Package snapshot saves and restores the writable part of a sandbox, and exports the whole.
//
// A generation is a directory whose parts, such as an overlay's upper directory, are what a sandbox has written.
// A store is a directory of checkpoints. Each is one file that never changes:
//
//	contents that no earlier checkpoint had | the manifest, by gob | its offset, 8 bytes | "a13nckpt"
//
// A manifest lists every entry, and says in which checkpoint's file each content lies. So a checkpoint costs
// what changed and one fsync, and two stores share contents by hard links.
//
// The trees are not trusted: no link in one is followed. The caller must be able to read and own every file in them.
package snapshot
