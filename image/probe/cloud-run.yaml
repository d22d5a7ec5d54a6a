# One run of probes on Cloud Run. This file has never been run. docs/probes.md says what it needs.
#
#   gcloud secrets create a13n-probe-key --data-file ./key
#   gcloud run jobs replace image/probe/cloud-run.yaml
#   gcloud run jobs execute a13n-probe --wait
apiVersion: run.googleapis.com/v1
kind: Job
metadata:
  name: a13n-probe
spec:
  template:
    metadata:
      annotations:
        # The second generation has a Linux kernel, which the sandboxes need.
        run.googleapis.com/execution-environment: gen2
        # The network of the file server.
        run.googleapis.com/network-interfaces: '[{"network": "default", "subnetwork": "default"}]'
        run.googleapis.com/vpc-access-egress: private-ranges-only
    spec:
      # Tasks would share the one file of records.
      taskCount: 1
      template:
        spec:
          # Give it no role but that of reading the secret.
          serviceAccountName: a13n-probe@PROJECT.iam.gserviceaccount.com
          maxRetries: 0
          timeoutSeconds: 21600
          containers:
            # Build your own from a13n-probe:local, with COPY skills /input/skills and COPY queries.csv /input/queries.
            - image: REGION-docker.pkg.dev/PROJECT/REPOSITORY/your-probe:latest
              args: [--agent=claude, --skills=/input/skills, --queries=/input/queries, --out=/records/claude.jsonl, --workers=2]
              env:
                - {name: ANTHROPIC_API_KEY_FILE, value: /secrets/key}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: key, mountPath: /secrets}
                - {name: data, mountPath: /data}
                - {name: records, mountPath: /records}
          volumes:
            - name: key
              secret:
                secretName: a13n-probe-key
                items: [{key: latest, path: key}]
            - name: data
              emptyDir: {medium: Memory, sizeLimit: 4Gi}
            # A share that UID 1000 can write. A bucket would get the records only when the run ends well.
            - name: records
              nfs: {server: FILE_SERVER_ADDRESS, path: /records}
