#!/bin/sh
# Removes all that one run made, once stdin ends: when the run is over, or a13n-sandbox has died.
engine=$1 label=$2 compose_project=$3 devcontainer_id=$4
status=0
trap '' HUP INT TERM PIPE
read -r _

# remove_listed 'LIST' FILTER 'REMOVE'
# shellcheck disable=SC2086 # The commands and the names are lists of words.
remove_listed() {
  names=$("$engine" $1 --filter "$2") && { [ -z "$names" ] || "$engine" $3 $names; } || status=1
}

remove_listed 'ps --all --quiet' "label=$label" 'rm --force --volumes'
remove_listed 'ps --all --quiet' "label=com.docker.compose.project=$compose_project" 'rm --force --volumes'
remove_listed 'network ls --quiet' "label=com.docker.compose.project=$compose_project" 'network rm'
remove_listed 'volume ls --quiet' "label=com.docker.compose.project=$compose_project" 'volume rm'
remove_listed 'volume ls --quiet' "name=$devcontainer_id" 'volume rm'
remove_listed 'images --format {{.Repository}}:{{.Tag}}' "reference=$compose_project*" 'rmi --no-prune'
exit $status
