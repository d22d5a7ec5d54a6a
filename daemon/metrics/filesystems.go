package metrics

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A mount shows the directory root of a device at point.
type mount struct{ device, root, point, kind string }

// parseMounts reads /proc/self/mountinfo, without the mounts that a later one replaces.
func parseMounts(text string) []mount {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	var mounts []mount
	seen := map[string]bool{}
	for _, r := range slices.Backward(slices.Collect(rows(text))) {
		if separator := slices.Index(r, "-"); separator > 5 && !seen[r[4]] {
			seen[r[4]] = true
			mounts = append(mounts, mount{device: r[2], root: unescape(r[3]), point: unescape(r[4]), kind: r.word(separator + 1)})
		}
	}
	slices.Reverse(mounts)
	return mounts
}

// localMountPoints returns the first place where each local file system is mounted, as its own name.
func localMountPoints(mounts []mount) (points map[string]string, truncated bool) {
	points = map[string]string{}
	seen := map[string]bool{}
	for _, m := range mounts {
		if m.isLocal() && !seen[m.device] {
			seen[m.device], points[m.point] = true, m.point
		}
	}
	return points, trim(points, maxFilesystems)
}

// isLocal reports whether m is storage that can fill up, with no server behind it.
func (m mount) isLocal() bool {
	switch m.kind {
	case "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "vfat", "exfat", "ntfs3", "overlay":
		return true
	case "tmpfs":
		top, _, _ := strings.Cut(strings.TrimPrefix(m.point, "/"), "/")
		return m.point == "/dev/shm" || (top != "dev" && top != "proc" && top != "sys")
	default:
		return false
	}
}

func measureFilesystem(path string) *eipv1.FilesystemMetrics {
	for {
		var stat unix.Statfs_t
		switch err := unix.Statfs(path, &stat); {
		case err == nil:
			return describeFilesystem(&stat)
		case !errors.Is(err, unix.EINTR): // FUSE passes on the runtime's signals
			return nil
		}
	}
}

func describeFilesystem(stat *unix.Statfs_t) *eipv1.FilesystemMetrics {
	block := uint64(cmp.Or(stat.Frsize, stat.Bsize))
	metrics := &eipv1.FilesystemMetrics{TotalBytes: stat.Blocks * block, FreeBytes: stat.Bfree * block, AvailableBytes: stat.Bavail * block}
	if stat.Files > 0 { // Btrfs, for one, has no fixed number
		metrics.TotalInodes, metrics.FreeInodes, metrics.AvailableInodes = new(stat.Files), new(stat.Ffree), new(stat.Ffree)
	}
	return metrics
}

// observations has an entry for every name, measured or not.
func observations(paths map[string]string, measured map[string]*eipv1.FilesystemMetrics) map[string]*eipv1.FilesystemObservation {
	observed := make(map[string]*eipv1.FilesystemObservation, len(paths))
	for name, path := range paths {
		observed[name] = &eipv1.FilesystemObservation{Metrics: measured[path]}
	}
	return observed
}
