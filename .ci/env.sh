# shellcheck shell=bash
# Source this to run tests by hand against what the scripts of this folder have set up.
export PINFOLD_CI_STATE=${PINFOLD_CI_STATE:-/var/tmp/pinfold-ci}
export PATH=$PINFOLD_CI_STATE/venv/bin:$PINFOLD_CI_STATE/node/bin:$PATH:/usr/sbin:/sbin:$PINFOLD_CI_STATE/programs/bin
export PINFOLD_PEERS=$PINFOLD_CI_STATE/peers
export DOCKER_HOST=unix://$PINFOLD_CI_STATE/engine/docker.sock
export PINFOLD_IMAGE_BASE=pinfold-test-base
# The engine has no bridge.
export PINFOLD_IMAGE_NETWORK=host
