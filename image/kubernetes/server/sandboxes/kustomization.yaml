apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: a13n-sandboxes
resources:
  - sandboxes.yaml
  - ../../network
patches:
  # Every pod of this namespace is a sandbox.
  - target: {kind: NetworkPolicy}
    patch: '[{"op": "replace", "path": "/spec/podSelector", "value": {}}]'
