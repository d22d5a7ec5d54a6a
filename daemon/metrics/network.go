package metrics

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func (k kernel) network() *eipv1.NetworkMetrics {
	network := parseInterfaces(k.read("net/dev"))
	identifyInterfaces(network.GetInterfaces())
	return network
}

// parseInterfaces reads /proc/net/dev.
func parseInterfaces(text string) *eipv1.NetworkMetrics {
	if text == "" {
		return nil
	}
	interfaces := map[string]*eipv1.InterfaceMetrics{}
	for line := range strings.Lines(text) {
		if name, counters, ok := strings.Cut(strings.TrimLeft(line, " "), ":"); ok {
			r := words(counters)
			interfaces[name] = &eipv1.InterfaceMetrics{
				Identity:      name,
				ReceivedBytes: r.number(0), ReceivedPackets: r.number(1), ReceiveErrors: r.number(2), ReceiveDrops: r.number(3),
				TransmittedBytes: r.number(8), TransmittedPackets: r.number(9), TransmitErrors: r.number(10), TransmitDrops: r.number(11),
			}
		}
	}
	return &eipv1.NetworkMetrics{Interfaces: interfaces, Truncated: trim(interfaces, maxDevices)}
}

// identifyInterfaces adds each interface's index to its identity, to distinguish it from an earlier one of the same name.
// It does not read sysfs, which may show another network namespace.
func identifyInterfaces(interfaces map[string]*eipv1.InterfaceMetrics) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(socket)
	for name, metrics := range interfaces {
		if request, err := unix.NewIfreq(name); err == nil && unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, request) == nil {
			metrics.Identity += ":" + strconv.FormatUint(uint64(request.Uint32()), 10)
		}
	}
}

func (k kernel) connections() *eipv1.ConnectionMetrics {
	tcp, udp := k.sockets("tcp"), k.sockets("udp")
	if tcp == nil && udp == nil {
		return nil
	}
	return &eipv1.ConnectionMetrics{TcpTotal: total(tcp), TcpStates: tcp, UdpSockets: total(udp)}
}

// sockets counts a protocol's sockets by state, or returns nil.
func (k kernel) sockets(protocol string) map[string]uint64 {
	var tables []io.Reader
	for _, version := range []string{"", "6"} { // IPv6 may be off
		if table, err := os.Open(filepath.Join(k.proc, "net", protocol+version)); err == nil {
			defer table.Close()
			tables = append(tables, table)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	return parseSockets(io.MultiReader(tables...))
}

// parseSockets reads tables like /proc/net/tcp, which may run to many megabytes.
func parseSockets(tables io.Reader) map[string]uint64 {
	states := [...]string{
		"unknown", "established", "syn_sent", "syn_recv", "fin_wait1", "fin_wait2",
		"time_wait", "close", "close_wait", "last_ack", "listen", "closing",
	}
	counts := map[string]uint64{}
	lines := bufio.NewScanner(tables)
	for lines.Scan() {
		state, err := strconv.ParseUint(words(lines.Text()).word(3), 16, 8)
		if err != nil { // a heading
			continue
		}
		if state >= uint64(len(states)) {
			state = 0
		}
		counts[states[state]]++
	}
	if lines.Err() != nil {
		return nil
	}
	return counts
}

func total(counts map[string]uint64) *uint64 {
	if counts == nil {
		return nil
	}
	var sum uint64
	for _, count := range counts {
		sum += count
	}
	return &sum
}
