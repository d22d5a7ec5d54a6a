# Every Session needs an egress policy. The namespace needs the Pod Security level "privileged".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: statefulset.yaml
