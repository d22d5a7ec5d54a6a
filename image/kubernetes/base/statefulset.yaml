apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: a13n-envd
spec:
  replicas: 2
  serviceName: a13n-envd
  podManagementPolicy: Parallel
  template:
    spec:
      automountServiceAccountToken: false
      # Commands inherit the daemon's variables, which would list every Service of the namespace.
      enableServiceLinks: false
      securityContext:
        # The daemon is root so that commands can be someone else. No fsGroup: it would open the state to that group.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # A new volume is root's, and some provisioners let anyone write it.
        - name: volumes
          image: a13n-sandbox:local
          command:
            - sh
            - -ec
            - chmod 0700 /var/lib/a13n-envd; chown "$A13N_ENVD_EXECUTION_UID:$A13N_ENVD_EXECUTION_GID" /workspace
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          resources:
            limits: {cpu: 250m, memory: 64Mi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/a13n-envd}
            - {name: workspace, mountPath: /workspace, subPath: workspace}
      containers:
        - name: sandbox
          image: a13n-sandbox:local
          args: [a13n-envd, connect, $(HOST_URL)]
          env:
            - name: HOST_URL
              valueFrom:
                configMapKeyRef: {name: a13n-envd, key: host-url}
            - name: A13N_ENVD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # With sudo, a command could read the Device's credential.
            - name: A13N_ENVD_ALLOW_SUDO
              value: "false"
            - name: A13N_ENVD_HEALTH_ENABLED
              value: "true"
            # Not 8080: commands share the pod's ports. [::] is both IPv4 and IPv6.
            - name: A13N_ENVD_HEALTH_BIND
              value: "[::]:7789"
          ports:
            - {name: health, containerPort: 7789}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          # Patient: commands compete with the daemon for the CPU limit, and a restart ends every Session.
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
          resources:
            requests: {cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi}
            limits: {cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/a13n-envd}
            # A subdirectory, so that the workspace starts without lost+found.
            - {name: workspace, mountPath: /workspace, subPath: workspace}
  volumeClaimTemplates:
    # The Device's identity and credential, and under `connect` up to 4 GiB of commands' output.
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
    - metadata:
        name: workspace
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
