# Hosts dial the sandboxes, over HTTPS with a token.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service.yaml
patches:
  - path: statefulset.yaml
  - path: networkpolicy.yaml
