apiVersion: v1
kind: Namespace
metadata:
  name: a13n-sandboxes
  labels:
    # No container is privileged, but baseline forbids the capabilities of the daemon's gateway.
    pod-security.kubernetes.io/enforce: privileged
---
# All that the kubernetes driver does. Bind it to anyone who is to use the CLI here too.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: a13n-sandbox}
rules:
  - apiGroups: [""]
    resources: [pods, secrets]
    verbs: [get, list, create, patch, delete]
  # A WebSocket begins with a GET, for which Kubernetes 1.35 asks for both.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: a13n-server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a13n-sandbox}
subjects:
  - {kind: ServiceAccount, name: a13n-server, namespace: a13n-server}
