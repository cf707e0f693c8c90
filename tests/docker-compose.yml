# The services that tests get through pytest-docker. Their images are built by the tests.
version: "2.4"
services:
  # A CI job's container, in which each step is one `exec`.
  job:
    image: pinfold-test:ci
    command: sleep infinity
    network_mode: none
    stop_signal: SIGKILL
