# Sandboxes that dial a Host. docs/kubernetes.md says what to supply.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - ../network
labels:
  - pairs:
      app.kubernetes.io/name: a13n-envd
    includeSelectors: true
