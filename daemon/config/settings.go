package config

import (
	"math"
	"time"

	"go.uber.org/zap/zapcore"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// settings is the table. To add a setting, add a row and run
// "go test ./daemon/config -update", which rewrites the reference.
func (d *draft) settings() table {
	o := &d.Daemon
	execution, commands, limits := &o.Sessions.Execution, &o.Sessions.Commands, &o.Sessions.Limits
	accountID := number[uint32](0, math.MaxUint32-1) // the last ID means "unchanged" to the kernel
	count := number[uint64](1, maxCount)
	scope := choice("loopback", "provider_private_link")
	flag, path, duration := boolean(), optionalPath(), milliseconds(time.Millisecond, maxDuration)

	return table{
		{flag: configFlag, bind: source("FILE").to(&d.configFile), help: "A JSON file of settings"},
		{variable: configVariable, bind: source("JSON").unused(""), help: "Settings as in the file, which they override"},
		{key: "log_level", variable: "LOG_LEVEL", flag: "log-level", help: "The least severe messages that are logged",
			bind: named([]string{"debug", "info", "warn", "error"}, zapcore.DebugLevel, zapcore.InfoLevel, zapcore.WarnLevel, zapcore.ErrorLevel).to(&d.LogLevel)},

		{key: "device_id", variable: "DEVICE_ID", flag: "device-id", bind: text("ID", checkDeviceID).to(&o.DeviceID),
			help: "The Device's identity", fallback: "kept in the state directory"},
		{key: "name", variable: "NAME", flag: "name", bind: label(256).to(&o.Name), help: "The name that Hosts display"},
		{key: "description", variable: "DESCRIPTION", flag: "description", bind: label(4096).to(&o.Description), help: "The description that Hosts display"},
		{key: "default_working_directory", variable: "DEFAULT_WORKING_DIRECTORY", flag: "default-working-directory", bind: path.to(&o.DefaultWorkingDirectory),
			help: "Where a Session starts unless it says otherwise", fallback: "the daemon's own"},
		{key: "installation_state_directory", variable: "STATE_DIR", flag: "state-dir", bind: path.to(&o.StateDirectory),
			help: "Holds what outlives a restart", fallback: "beside the runtime directory, else ~/.a13n-envd"},
		{variable: "RUNTIME_DIR", bind: path.to(&o.RuntimeDirectory), help: "Holds large output while the daemon runs", fallback: "a temporary directory"},
		{key: "directory_discovery", variable: "DIRECTORY_DISCOVERY", bind: flag.to(&o.DirectoryDiscovery), help: "Lets a Host list directories without a Session"},
		{key: "advertise_file_discovery", variable: "ADVERTISE_FILE_DISCOVERY", bind: flag.to(&o.AdvertiseUnlisted),
			help: "Lists file.discover_documents and file.tree to every client of EIP 0.4 and later, which must then know them"},
		{key: "eip_0_1_shape", variable: "EIP_0_1_SHAPE", help: "Which of its two shapes EIP 0.1 means; auto goes by the client's release",
			bind: named([]string{"auto", "early", "late"}, eipv1.Version_UNSPECIFIED, eipv1.Version_EARLY_0_1, eipv1.Version_EIP_0_1).to(&o.Shape01)},

		{key: "full_control", variable: "FULL_CONTROL", bind: flag.to(&commands.FullControl), help: "Offers every program on the daemon's PATH, and the system's shells"},
		{key: "trusted_executable_roots", bind: searchRoots().to(&commands.TrustedRoots), help: "Directories whose programs may be run, in search order"},
		{key: "shell_profiles", bind: shellProfiles().to(&commands.Shells), help: "Shells under which scripts may be run"},
		{key: "public_variables", variable: "PUBLIC_VARIABLES", bind: variableNames().to(&commands.PublicVariables),
			help: "The daemon's variables that commands inherit even under a network policy or in a restricted view"},
		{key: "environment", bind: object(checkChildVariable).to(&commands.Environment), help: "Variables for every command, which the daemon itself does not heed"},
		{key: "execution.uid", variable: "EXECUTION_UID", flag: "execution-uid", bind: accountID.to(&execution.UID),
			help: "The user that commands and file calls run as", fallback: "the daemon's own"},
		{key: "execution.gid", variable: "EXECUTION_GID", flag: "execution-gid", bind: accountID.to(&execution.GID),
			help: "The group that commands and file calls run as", fallback: "the daemon's own"},
		{key: "execution.allow_sudo", variable: "ALLOW_SUDO", flag: "allow-sudo", bind: flag.to(&execution.AllowSudo),
			help: "False disables sudo, setuid and file capabilities in Sessions"},
		{key: "execution.allow_any_user", variable: "ALLOW_ANY_USER", bind: flag.to(&execution.AnyUser),
			help: "Lets a Host work in a named Session as any account, root included"},

		{key: "idle_timeout_ms", variable: "IDLE_TIMEOUT_MS", bind: duration.to(&o.IdleTimeout),
			help: "How long a Session lasts without a request", fallback: "1800000; 3600000 from EIP 0.4"},
		{key: "disconnect_grace_ms", variable: "DISCONNECT_GRACE_MS", bind: duration.to(&o.DisconnectGrace), help: "How long a Session outlives its connection, before EIP 0.4"},
		{key: "max_lifetime_ms", variable: "MAX_LIFETIME_MS", bind: duration.to(&o.MaxLifetime), help: "How long a Session lasts at most", fallback: "no limit"},
		{key: "expires_at", variable: "EXPIRES_AT", bind: moment().to(&d.Expires), help: "When the daemon stops, and after which it does not start", fallback: "never"},

		{key: "limits.max_sessions", bind: count.to(&limits.Sessions), help: "Open Sessions"},
		{key: "limits.max_concurrent_operations", bind: count.to(&limits.Operations.Session), help: "Requests in flight in a Session"},
		{key: "limits.max_device_concurrent_operations", bind: count.to(&limits.Operations.Device), help: allSessions},
		{key: "limits.max_operation_records", bind: count.to(&limits.OperationRecords.Session), help: "Answers that a Session keeps for retries"},
		{key: "limits.max_device_operation_records", bind: count.to(&limits.OperationRecords.Device), help: allSessions},
		{key: "limits.max_processes", bind: count.to(&limits.Processes.Session), help: "Running commands in a Session"},
		{key: "limits.max_device_processes", bind: count.to(&limits.Processes.Device), help: allSessions},
		{key: "limits.max_process_records", bind: count.to(&limits.ProcessRecords.Session), help: "Commands, running or ended, that a Session holds"},
		{key: "limits.max_device_process_records", bind: count.to(&limits.ProcessRecords.Device), help: allSessions},
		{key: "limits.max_concurrent_file_transfers", bind: count.to(&limits.Transfers.Session), help: "Open transfers in a Session"},
		{key: "limits.max_device_file_transfers", bind: count.to(&limits.Transfers.Device), help: allSessions},
		{key: "limits.max_file_transfer_records", bind: count.to(&limits.TransferRecords.Session), help: "Transfers, open or ended, that a Session holds"},
		{key: "limits.max_device_file_transfer_records", bind: count.to(&limits.TransferRecords.Device), help: allSessions},
		{key: "limits.max_streams", bind: count.to(&limits.Streams.Session), help: "Open stream handles in a Session: followers, watches, copies and two for each forwarded connection"},
		{key: "limits.max_device_streams", bind: count.to(&limits.Streams.Device), help: allSessions},
		{key: "limits.max_spool_bytes", bind: count.to(&limits.SpoolBytes.Session), help: "Command output that a Session holds"},
		{key: "limits.max_device_spool_bytes", bind: count.to(&limits.SpoolBytes.Device), help: allSessions},
		{key: "limits.max_spool_objects", bind: count.to(&limits.SpoolObjects.Session), help: "Output streams that a Session holds"},
		{key: "limits.max_device_spool_objects", bind: count.to(&limits.SpoolObjects.Device), help: allSessions},
		{key: "limits.max_staged_file_bytes", bind: count.to(&limits.StagedBytes.Session), help: "Uploaded data that a Session has not committed"},
		{key: "limits.max_device_staged_file_bytes", bind: count.to(&limits.StagedBytes.Device), help: allSessions},
		{key: "limits.max_staged_file_objects", bind: count.to(&limits.StagedObjects.Session), help: "Uploads that a Session has not committed"},
		{key: "limits.max_device_staged_file_objects", bind: count.to(&limits.StagedObjects.Device), help: allSessions},
		{key: "limits.max_request_bytes", bind: count.to(&limits.RequestBytes), help: "The size of a request"},
		{key: "limits.max_response_bytes", bind: count.to(&limits.ResponseBytes), help: "The size of a response"},
		{key: "limits.max_transfer_frame_bytes", bind: number[uint64](minFrameBytes, maxCount).to(&limits.FrameBytes), help: "The size of a data frame"},
		{key: "limits.max_file_bytes", bind: count.to(&limits.FileBytes), help: "The size of a file"},
		{key: "limits.max_output_bytes_per_stream", bind: count.to(&limits.StreamBytes), help: "The size of a command's stdout, and of its stderr"},
		{key: "limits.max_output_preview_bytes", bind: count.to(&limits.PreviewBytes), help: "How much of a stream comes with a command's result"},
		{key: "limits.max_operation_duration_ms", bind: duration.to(&limits.OperationDuration), help: "How long an operation may take"},
		{key: "limits.operation_record_ttl_ms", bind: duration.to(&limits.OperationRecordTTL), help: "How long a finished operation's answer is kept"},
		{key: "limits.max_file_transfer_duration_ms", bind: duration.to(&limits.TransferDuration), help: "How long a transfer may take"},
		{key: "limits.file_transfer_idle_ttl_ms", bind: duration.to(&limits.TransferIdle), help: "How long a transfer may stall"},
		{key: "limits.file_transfer_record_ttl_ms", bind: duration.to(&limits.TransferRecordTTL), help: "How long a finished transfer is remembered"},

		{variable: "TRANSPORT", bind: choice(Stdio, HTTP, WebSocket, GRPC).to(&d.Transport), help: "How Hosts reach the daemon"},
		{variable: "HTTP_BIND", transport: HTTP, bind: address().to(&d.HTTP.Bind), help: "Where the http transport listens"},
		{variable: "HTTP_CREDENTIAL_FILE", transport: HTTP, bind: path.to(&d.HTTP.CredentialFile),
			help: "The token that the http transport demands; created if absent", fallback: "http-token in the state directory"},
		{variable: "HTTP_TLS_CERT_FILE", transport: HTTP, bind: path.to(&d.HTTP.TLSCertFile), help: "The http transport's certificate"},
		{variable: "HTTP_TLS_KEY_FILE", transport: HTTP, bind: path.to(&d.HTTP.TLSKeyFile), help: "The http transport's private key"},
		{variable: "HTTP_PLAINTEXT_SCOPE", transport: HTTP, bind: scope.to(&d.HTTP.PlaintextScope), help: "Where the http transport may go without TLS"},
		{variable: "REVERSE_WS_URL", transport: WebSocket, bind: text("URL", checkSocketURL).to(&d.WebSocket.URL), help: "What the reverse_websocket transport dials"},
		{variable: "REVERSE_WS_CREDENTIAL_FILE", transport: WebSocket, bind: path.to(&d.WebSocket.CredentialFile), help: "The token that the reverse_websocket transport presents"},
		{variable: "REVERSE_WS_CA_FILE", transport: WebSocket, bind: path.to(&d.WebSocket.CAFile), help: "More roots for the reverse_websocket transport to trust"},
		{variable: "GRPC_SOCKET", transport: GRPC, bind: path.to(&d.GRPC.Socket), help: "A Unix socket for the grpc transport, in place of an address and a token"},
		{variable: "GRPC_BIND", transport: GRPC, bind: address().to(&d.GRPC.Bind), help: "Where the grpc transport listens"},
		{variable: "GRPC_CREDENTIAL_FILE", transport: GRPC, bind: path.to(&d.GRPC.CredentialFile),
			help: "The token that the grpc transport demands; created if absent", fallback: "grpc-token in the state directory"},
		{variable: "GRPC_TLS_CERT_FILE", transport: GRPC, bind: path.to(&d.GRPC.TLSCertFile), help: "The grpc transport's certificate"},
		{variable: "GRPC_TLS_KEY_FILE", transport: GRPC, bind: path.to(&d.GRPC.TLSKeyFile), help: "The grpc transport's private key"},
		{variable: "GRPC_PLAINTEXT_SCOPE", transport: GRPC, bind: scope.to(&d.GRPC.PlaintextScope), help: "Where the grpc transport may go without TLS"},

		{key: "health.enabled", variable: "HEALTH_ENABLED", bind: flag.to(&d.healthEnabled), help: "Answers health checks, without a token"},
		{key: "health.bind", variable: "HEALTH_BIND", bind: address().to(&d.HealthBind), help: "Where health checks are answered"},
		{key: "monitoring", bind: presence().to(&d.monitored), help: "Any object turns metrics on, and null off", fallback: "on under connect, else off"},
		{key: "monitoring.sample_interval_ms", bind: milliseconds(time.Second, time.Minute).to(&d.monitoring.SampleInterval), help: "How long one sample is served for"},
		{key: "monitoring.filesystems", bind: object(checkFilesystem).to(&d.monitoring.Filesystems), help: "Up to 16 filesystems to measure: a name, and a path on each"},
		{key: "monitoring.cgroup_v2_directory", bind: path.to(&d.monitoring.CgroupDirectory), help: "The cgroup to measure"},

		{key: "computer_use", variable: "COMPUTER_USE", flag: "computer-use", bind: flag.to(&d.computerUse), help: "Shares a desktop; only false is available"},
		{key: "computer_use_permission_timeout_ms", variable: "COMPUTER_USE_PERMISSION_TIMEOUT_MS", bind: duration.unused(0), help: noEffect},
		{key: "vm_startup_timeout_ms", variable: "VM_STARTUP_TIMEOUT_MS", bind: duration.unused(0), help: noEffect},
	}
}

const (
	allSessions = "The same for all Sessions together"
	noEffect    = "Accepted, with no effect"

	// minFrameBytes is the least that EIP lets a descriptor state.
	minFrameBytes = 26
)
