# shellcheck shell=bash
# Sourced by the other scripts: where they keep what they install, and how the tests find it.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
STATE=${PINFOLD_CI_STATE:-/var/tmp/pinfold-ci}
mkdir -p "$STATE"
cd "$ROOT"

# shellcheck source=.ci/env.sh
. .ci/env.sh

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS"; }

# `once NAME KEY COMMAND...` runs the command unless it has already succeeded for this key.
once() {
    local stamp=$STATE/$1.done key
    key=$(cksum <<<"$2")
    shift 2
    if [ "$(cat "$stamp" 2>/dev/null)" != "$key" ]; then
        rm -f "$stamp"
        "$@"
        echo "$key" >"$stamp"
    fi
}
