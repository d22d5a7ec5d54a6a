# Headless: a Session lives in one pod, so a Host dials that pod by its name.
apiVersion: v1
kind: Service
metadata:
  name: a13n-envd
  labels:
    app.kubernetes.io/name: a13n-envd
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector:
    app.kubernetes.io/name: a13n-envd
  ports:
    - {name: https, port: 7788, targetPort: https}
