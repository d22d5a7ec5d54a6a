# A machine on which to install the package.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends apparmor bash-completion dbus libpam-systemd systemd uidmap zsh \
 && rm -rf /var/lib/apt/lists/* /lib/systemd/system/sysinit.target.wants/*binfmt* /lib/systemd/system/sysinit.target.wants/*.mount \
 && systemctl mask apparmor.service
ENV container=docker
# Without Docker's read-only cgroups, systemd mounts those of the container's namespace.
CMD ["sh", "-c", "umount --recursive /sys/fs/cgroup && exec /lib/systemd/systemd --unit=basic.target"]
