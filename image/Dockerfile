# `make image-sandbox` builds the daemon, then this file.
# The native driver runs its RUN, ENV and WORKDIR too, as the preset blank.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      bash ca-certificates curl git iproute2 jq ncurses-term nftables openssh-client patch procps \
      python-is-python3 python3 python3-pip python3-venv ripgrep sudo tini unzip util-linux zip \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/*

# !fqdn: Debian's sudo looks up the host name, and warns on every call when there is no network.
RUN groupadd --gid 1000 sandbox \
 && useradd --uid 1000 --gid 1000 --create-home --shell /bin/bash sandbox \
 && printf '%s\n' 'Defaults !fqdn' 'sandbox ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/sandbox \
 && chmod 0440 /etc/sudoers.d/sandbox \
 && visudo --check \
 && install -d -o sandbox -g sandbox /workspace /tmp/a13n \
 && install -d -m 0700 /var/lib/a13n-envd /run/a13n-envd-state

# A Host's Docker provider runs commands as the account that this label names, or else as root. It keeps its markers in /tmp/a13n.
LABEL ai.a13n.environment.user=sandbox

# TINI_SUBREAPER: tini still reaps, and does not warn, when `--init` or a shared PID namespace keeps it from being PID 1.
ENV A13N_ENVD_EXECUTION_UID=1000 \
    A13N_ENVD_EXECUTION_GID=1000 \
    A13N_ENVD_FULL_CONTROL=true \
    A13N_ENVD_STATE_DIR=/var/lib/a13n-envd \
    A13N_ENVD_RUNTIME_DIR=/run/a13n-envd-state \
    LANG=C.UTF-8 \
    TINI_SUBREAPER=1
WORKDIR /workspace
ENTRYPOINT ["tini", "--"]
CMD ["a13n-envd"]

# Last, so that a new daemon rebuilds only this layer.
COPY dist/image/a13n-envd /usr/local/bin/
