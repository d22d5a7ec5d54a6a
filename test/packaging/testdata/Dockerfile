# A machine on which to install the package.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends bash-completion systemd zsh \
 && rm -rf /var/lib/apt/lists/* /lib/systemd/system/sysinit.target.wants/*binfmt* /lib/systemd/system/sysinit.target.wants/*.mount
ENV container=docker
# Without Docker's read-only cgroups, systemd mounts those of the container's namespace.
CMD ["sh", "-c", "umount --recursive /sys/fs/cgroup && exec /lib/systemd/systemd --unit=basic.target"]
