# Apart from the sandboxes, so that its right to their Secrets does not cover its keys.
apiVersion: v1
kind: Namespace
metadata:
  name: a13n-server
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: a13n-server, namespace: a13n-server}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: a13n-server, namespace: a13n-server}
spec:
  # A namespace of sandboxes has one server at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: a13n-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: a13n-server}
    spec:
      serviceAccountName: a13n-server
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: a13n-server:local
          args:
            - serve
            - --driver=kubernetes
            - --listen=:3900
            # The NetworkPolicy below says who is on that link.
            - --private-link
            - --keys=/etc/a13n-sandbox/keys
            - --audit=-
            # Only the kubelet can limit them.
            - --pids=none
          env:
            - {name: A13N_SANDBOX_KUBERNETES_NAMESPACE, value: a13n-sandboxes}
            - {name: A13N_SANDBOX_KUBERNETES_IMAGE, value: "a13n-sandbox:local"}
          ports:
            - {name: api, containerPort: 3900}
          startupProbe:
            httpGet: {path: /health, port: api}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /health, port: api}
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: keys, mountPath: /etc/a13n-sandbox, readOnly: true}
            - {name: locks, mountPath: /tmp}
      volumes:
        - name: keys
          secret: {secretName: a13n-server, defaultMode: 0440}
        # Nothing in it has to outlast the pod.
        - name: locks
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata: {name: a13n-server, namespace: a13n-server}
spec:
  selector: {app.kubernetes.io/name: a13n-server}
  ports:
    - {name: api, port: 3900, targetPort: api}
---
# Only the pods of a namespace with this label may dial the server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: a13n-server, namespace: a13n-server}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {a13n-sandbox/client: "true"}
      ports:
        - {port: api}
