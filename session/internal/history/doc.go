// Package history records the states of a Device's files as steps, and returns the files to any of them.
//
// It has four parts:
//
//	files     what is on disk, as last seen. A watcher tells which names to look at again, and a pass looks.
//	timeline  the steps. Each has the entries that differ from its parent's, both before and after.
//	contents  the bytes of files, by SHA-256, in packs.
//	journal   the records from which the timeline and the index of the contents are built again.
//
// The daemon does the work with its own rights, and commands change the files meanwhile.
// So every name is opened from its directory's descriptor, and no link or mount is followed.
//
// Package historydir describes the store.
package history
