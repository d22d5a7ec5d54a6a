# One run of probes, which ends with its exit code. docs/probes.md says what it needs.
#
#   SKILLS=$PWD/skills QUERIES=$PWD/queries.csv KEY_FILE=$PWD/key docker compose --file image/probe/compose.yaml run --rm probe
name: a13n-probe

services:
  probe:
    image: ${A13N_PROBE_IMAGE:-a13n-probe:local}
    command: [--agent=claude, --skills=/input/skills, --queries=/input/queries, --out=/records/claude.jsonl, --workers=2]
    environment:
      ANTHROPIC_API_KEY_FILE: /run/secrets/key
    secrets: [key]
    network_mode: ${NETWORK_MODE:-bridge}
    volumes:
      - {type: bind, source: "${SKILLS:?set it to the absolute path of the skills}", target: /input/skills, read_only: true}
      - {type: bind, source: "${QUERIES:?set it to the absolute path of the queries}", target: /input/queries, read_only: true}
      - data:/data
      - records:/records
    cap_drop: [ALL]
    # Each probe's sandbox takes a user namespace, mounts and a /proc of its own, which the defaults refuse.
    security_opt: [no-new-privileges, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    mem_limit: 4g
    pids_limit: 4096

secrets:
  key:
    file: ${KEY_FILE:?set it to the absolute path of a file with the key}

volumes:
  data:
  records:
