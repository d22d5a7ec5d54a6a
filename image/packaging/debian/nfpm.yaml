# ../pack puts the files beside a copy of this directory, and sets the variables.
name: a13n-sandbox
version: ${VERSION}
arch: ${ARCH}
section: devel
priority: optional
maintainer: The a13n-sandbox project
description: |-
  place where AI agents run commands and edit files
  a13n-envd is a daemon that a Host drives over the Environment Interaction
  Protocol. a13n-sandbox is its command line.
depends: [passwd]
recommends: [ca-certificates, uidmap]
contents:
  - src: usr
    dst: /usr
    type: tree
  - src: a13n-envd-connect.service
    dst: /lib/systemd/system/a13n-envd-connect.service
  - src: connect.env
    dst: /etc/a13n-envd/connect.env
    type: config
  - src: apparmor-profile
    dst: /usr/share/a13n-sandbox/apparmor-profile
    file_info: {mode: 0644}
deb:
  triggers:
    # So that postinst runs again when AppArmor is installed or upgraded.
    interest_noawait: [/etc/apparmor.d/abi]
scripts:
  postinstall: postinst
  preremove: prerm
