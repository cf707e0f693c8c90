# Pinfold itself, for jobs that already run in a container. Build it with `pinfold image ci`,
# which adds requirements.txt and the package to this folder's files.
ARG BASE
FROM $BASE

# The job's steps are root, and its checkout may be another user's.
RUN useradd --create-home --uid 20000 sandbox \
 && git config --system safe.directory '*' \
 && git config --system user.name Pinfold \
 && git config --system user.email pinfold@localhost \
 && python3 -m venv /opt/pinfold

COPY requirements.txt /opt/pinfold/
RUN /opt/pinfold/bin/pip install --no-cache-dir --requirement /opt/pinfold/requirements.txt

COPY package /opt/pinfold/package
COPY launcher /usr/local/bin/pinfold
RUN echo /opt/pinfold/package > "$(echo /opt/pinfold/lib/python3*/site-packages)/pinfold.pth" \
 && /opt/pinfold/bin/python -m compileall -q /opt/pinfold/package/pinfold \
 && chmod -R u=rwX,go=rX /opt/pinfold/package \
 && chmod 755 /usr/local/bin/pinfold

# With `--ci --sandbox host`, commands run as this user.
ENV PINFOLD_HOST_USER=sandbox
ENTRYPOINT []
CMD ["bash"]
