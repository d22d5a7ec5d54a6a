# Lets `images:` also set the variable that names the sandboxes' image.
images:
  - {kind: Deployment, path: "spec/template/spec/containers[]/env[]/value"}
