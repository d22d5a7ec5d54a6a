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
recommends: [ca-certificates]
contents:
  - src: usr
    dst: /usr
    type: tree
  - src: a13n-envd-connect.service
    dst: /lib/systemd/system/a13n-envd-connect.service
  - src: connect.env
    dst: /etc/a13n-envd/connect.env
    type: config
scripts:
  postinstall: postinst
  preremove: prerm
