# Commands get sudo and, unless egress confines them, the daemon's credentials with it. List this after egress.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: statefulset.yaml
  # What sudo and package managers need, added to whatever list is there.
  - target: {kind: StatefulSet, name: a13n-envd}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: AUDIT_WRITE}
      - {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: FSETID}
      - {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SETFCAP}
