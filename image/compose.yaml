# One sandbox that dials a Host:
#
#   HOST_URL=https://host.example.com docker compose --file image/compose.yaml up
#
# For another sandbox, give another --project-name. Replicas would share the state volume, and so be one Device.
name: a13n-sandbox

services:
  sandbox:
    image: ${A13N_SANDBOX_IMAGE:-a13n-sandbox:local}
    command: [a13n-envd, connect, "${HOST_URL:?set it to the URL of the Host}"]
    environment:
      A13N_ENVD_NAME: ${COMPOSE_PROJECT_NAME}
      # With sudo, a command could read the Device's credential.
      A13N_ENVD_ALLOW_SUDO: "false"
      A13N_ENVD_HEALTH_ENABLED: "true"
      A13N_ENVD_HEALTH_BIND: 127.0.0.1:${HEALTH_PORT:-7789}
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:${HEALTH_PORT:-7789}/healthz"]
      interval: 5s
      timeout: 10s
      retries: 6
    # NETWORK_MODE=host reaches a Host on this machine's localhost.
    network_mode: ${NETWORK_MODE:-bridge}
    volumes:
      - state:/var/lib/a13n-envd
      - workspace:/workspace
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
    security_opt: [no-new-privileges]
    mem_limit: 4g
    pids_limit: 4096
    restart: unless-stopped

volumes:
  state:
  workspace:
