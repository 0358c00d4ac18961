#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing.
set -euo pipefail

command -v apt-get >/dev/null
missing=() root=()
for package in "$@"; do
  [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *' installed' ]] ||
    missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0
[ "$(id -u)" = 0 ] || root=(sudo)
echo "Installing with apt-get: ${missing[*]}"
"${root[@]}" apt-get update -qq || true # One unreachable source need not stop the rest.
"${root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
