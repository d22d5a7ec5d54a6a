# Nothing may dial a sandbox, another sandbox least of all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: a13n-envd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: a13n-envd
  policyTypes: [Ingress]
