# One run of probes on Kubernetes. docs/probes.md says what it needs.
#
#   kubectl create secret generic a13n-probe --from-file=key=./key
#   kubectl apply --filename image/probe/job.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: a13n-probe-records
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: a13n-probe
spec:
  # A pod that is evicted resumes from the records. One that has failed would fail again.
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Kubernetes unmasks /proc only for a pod that has a user namespace.
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
      containers:
        - name: probe
          # Build your own from a13n-probe:local, with COPY skills /input/skills and COPY queries.csv /input/queries.
          image: registry.example.com/your-probe:latest
          args: [--agent=claude, --skills=/input/skills, --queries=/input/queries, --out=/records/claude.jsonl, --workers=2]
          env:
            - {name: ANTHROPIC_API_KEY_FILE, value: /run/secrets/probe/key}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            # Each probe's sandbox takes a user namespace, mounts and a /proc of its own, which the defaults refuse.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            procMount: Unmasked
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: key, mountPath: /run/secrets/probe, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: records, mountPath: /records}
      volumes:
        - name: key
          secret: {secretName: a13n-probe, defaultMode: 0440}
        - name: data
          emptyDir: {sizeLimit: 8Gi}
        - name: records
          persistentVolumeClaim: {claimName: a13n-probe-records}
