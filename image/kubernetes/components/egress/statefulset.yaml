apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: a13n-envd
spec:
  template:
    spec:
      containers:
        - name: sandbox
          env:
            - name: A13N_ENVD_EGRESS_MODE
              value: controlled
          securityContext:
            # Kubernetes does not allow false beside SYS_ADMIN. The daemon itself denies it to commands.
            allowPrivilegeEscalation: true
            # The runtime's profile refuses every mount.
            appArmorProfile:
              type: Unconfined
            capabilities:
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, NET_ADMIN, NET_BIND_SERVICE, NET_RAW, SETPCAP, SYS_ADMIN, SYS_CHROOT]
