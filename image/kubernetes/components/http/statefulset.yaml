apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: a13n-envd
spec:
  template:
    spec:
      containers:
        - name: sandbox
          args: [a13n-envd]
          env:
            - name: HOST_URL
              $patch: delete
            - name: A13N_ENVD_TRANSPORT
              value: http
            - name: A13N_ENVD_HTTP_BIND
              value: "[::]:7788"
            - name: A13N_ENVD_HTTP_CREDENTIAL_FILE
              value: /etc/a13n-envd/token
            - name: A13N_ENVD_HTTP_TLS_CERT_FILE
              value: /etc/a13n-envd/tls.crt
            - name: A13N_ENVD_HTTP_TLS_KEY_FILE
              value: /etc/a13n-envd/tls.key
          ports:
            - {name: https, containerPort: 7788}
          volumeMounts:
            - {name: credentials, mountPath: /etc/a13n-envd, readOnly: true}
      volumes:
        - name: credentials
          projected:
            defaultMode: 0400 # By default commands could read them.
            sources:
              - secret:
                  name: a13n-envd-token
                  # Without items, a Secret that lacks the key would mount, and the daemon fail to create a token.
                  items: [{key: token, path: token}]
              - secret:
                  name: a13n-envd-tls
