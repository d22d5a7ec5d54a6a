#!/bin/sh
# What the steps of a template's build do as root, in any image that has a shell.
set -eu

# owner_of USER[:GROUP] prints what chown takes. An account alone comes with its own group.
owner_of() {
  case $1 in
    *:*) echo "$1" ;;
    *) echo "$1:$(id -g "$1" 2>/dev/null || echo "$1")" ;;
  esac
}

# directory PATH OWNER gives the owner only what it has to make.
directory() {
  [ ! -d "$1" ] || return 0
  directory "$(dirname "$1")" "$2"
  mkdir "$1"
  chown "$(owner_of "$2")" "$1"
}

# account NAME makes one that may use sudo, unless it is there or is a number.
account() {
  case $1 in *:*) return ;; *[!0-9]*) ;; *) return ;; esac
  ! id "$1" >/dev/null 2>&1 || return 0
  if command -v useradd >/dev/null; then
    useradd --create-home --shell /bin/bash "$1"
  else
    adduser -D -s /bin/bash "$1"
  fi
  mkdir -p /etc/sudoers.d
  printf '%s\n' 'Defaults !fqdn' "$1 ALL=(ALL:ALL) NOPASSWD: ALL" >"/etc/sudoers.d/a13n-$(id -u "$1")"
}

# copy STAGE SOURCE DESTINATION OWNER MODE moves a file there, or what is in a directory.
copy() {
  [ -e "$2" ] || [ -L "$2" ] || { echo "the upload has no ${2#"$1"/}" >&2 && exit 1; }
  chown -hR "$(owner_of "$4")" "$2"
  [ -z "$5" ] || find "$2" ! -type l -exec chmod "$5" {} +
  if [ -d "$2" ] && [ ! -L "$2" ]; then
    directory "$3" "$4"
    find "$2" -mindepth 1 -maxdepth 1 -exec sh -ec 'to=$1; shift; cp -af "$@" "$to/"' sh "$3" {} +
  else
    case $3 in */) directory "$3" "$4" ;; *) directory "$(dirname "$3")" "$4" ;; esac
    cp -af "$2" "$3"
  fi
  rm -rf "$1"
}

# script PATH TEXT
script() {
  mkdir -p "$(dirname "$1")"
  printf %s "$2" >"$1"
  chmod 0755 "$1"
}

"$@"
