#!/bin/sh
# Create the token and the database password, at random, unless they exist.
set -eu
namespace=${1:-codes}

create() {
  existing=$(kubectl --namespace "$namespace" get secret "$1" --ignore-not-found --output name)
  if [ -z "$existing" ]; then
    od -An -N32 -tx1 /dev/urandom | tr -d ' \n' |
      kubectl --namespace "$namespace" create secret generic "$1" --from-file="$2=/dev/stdin"
  fi
}

create codes-token auth_token # the key that KubeRay reads
create codes-database password
