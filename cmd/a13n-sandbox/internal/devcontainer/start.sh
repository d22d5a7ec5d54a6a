#!/bin/sh
# The start of the script that runs one command in a dev container. The rest defines become_command, and calls main.
# Nothing here may be exported: the variables are set only after the command has ended, or in a subshell.

# has_terminfo tells whether full-screen programs will know TERM.
has_terminfo() (
  IFS=:
  for directory in $TERMINFO $HOME/.terminfo $TERMINFO_DIRS /etc/terminfo /lib/terminfo /usr/share/terminfo /usr/lib/terminfo; do
    [ -e "$directory/${TERM%"${TERM#?}"}/$TERM" ] && exit
  done
  [ "$TERM" = dumb ]
)

# read_stat PID fails unless the process is alive, and the command's.
# shellcheck disable=SC2086 # The fields after the name are words.
read_stat() {
  [ "$1" != $$ ] && read -r stat <"/proc/$1/stat" && set -- ${stat##*) } && [ "$4" = $$ ] && [ "$1" != Z ] &&
    state=$1 parent=$2 ignored=${31}
}

# is_filter PID tells whether it or an ancestor reads a pipe, as tee does in: exec > >(tee log)
# One that ignores SIGINT and SIGQUIT was started with &, and counts only if it reads a FIFO.
# shellcheck disable=SC3013 # Every shell that an image has knows -ef.
is_filter() {
  read_stat "$1" || return
  if [ -p "/proc/$1/fd/0" ] && ! [ "/proc/$1/fd/0" -ef /proc/$$/fd/0 ]; then
    case $((ignored & 6)):$(readlink "/proc/$1/fd/0") in 6:pipe:*) ;; *) return 0 ;; esac
  fi
  is_filter "$parent"
}

# look lists what the command has left in filters and others. busy gets those that run, or wait to write.
look() {
  filters='' others='' busy=''
  for path in /proc/[0-9]*; do
    read_stat "${path#/proc/}" || continue
    waiting=''
    read -r waiting <"$path/wchan"
    case $state:$waiting in [RD]:* | *:*pipe_write) busy=yes ;; esac
    if is_filter "${path#/proc/}"; then filters="$filters ${path#/proc/}"; else others="$others ${path#/proc/}"; fi
  done
}

# await_filters lets them finish, before the container is removed. No shell waits for one.
await_filters() {
  # A process that runs may not have its pipe on stdin yet.
  looks=0
  while look && [ -n "$others" ] && [ -n "$busy" ] && [ $((looks += 1)) -le 20 ]; do sleep 0.05; done
  look
  # shellcheck disable=SC2086 # A list of PIDs.
  [ -z "$others" ] || kill -KILL $others # they may hold a filter's input open
  # A server can look like a filter, so they may be asleep for 10 s in all.
  looks=0
  while [ -n "$filters" ] && [ $looks -lt 200 ]; do
    sleep 0.05 || { sleep 1 && looks=$((looks + 19)); }
    look
    [ -n "$busy" ] || looks=$((looks + 1))
  done
}

# main stays as the leader of the session, whose end would hang up the filters on a terminal.
main() {
  trap : HUP INT QUIT TERM
  exec 3>&2 2>/dev/null # or the shell would report a death by signal
  (
    exec 2>&3 3>&-
    # The usher has spoken once the gate opens, and no file of theirs is left.
    echo $$ >"${0%/*}/gate"
    read -r _ <"${0%/*}/gate"
    rm -r "${0%/*}"
    become_command
  )
  status=$?
  trap - HUP INT QUIT TERM
  unset IFS
  await_filters
  exit $status
}
