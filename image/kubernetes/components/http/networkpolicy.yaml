apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: a13n-envd
spec:
  ingress:
    - from:
        - podSelector:
            matchLabels:
              a13n-envd-host: "true"
      ports:
        - port: https
