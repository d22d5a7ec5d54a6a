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
            - name: A13N_ENVD_ALLOW_SUDO
              value: "true"
          securityContext:
            allowPrivilegeEscalation: true
