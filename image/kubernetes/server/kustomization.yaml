# `a13n-sandbox serve`, with a pod for each sandbox. docs/kubernetes-driver.md says what to supply.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - sandboxes
configurations:
  - images.yaml
