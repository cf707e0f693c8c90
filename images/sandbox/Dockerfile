# The default image for commands. BASE is any image of Debian 12, Ubuntu 24.04 or later.
ARG BASE
FROM $BASE

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates curl g++ git jq libc6-dev make patch pkg-config procps \
      python-is-python3 python3-dev python3-pip python3-venv ripgrep unzip xz-utils \
      $(command -v npm >/dev/null || echo nodejs npm) \
 && rm -rf /var/lib/apt/lists/*

# The system's folders are read-only in a sandbox, so `pip install` goes to its private home.
ENV PIP_BREAK_SYSTEM_PACKAGES=1
