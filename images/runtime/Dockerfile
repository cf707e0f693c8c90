# Python and ripgrep in one folder that runs in any Linux image, whatever its C library.
ARG BASE
FROM $BASE AS build

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      patchelf python3 ripgrep
COPY assemble.py init.py /
RUN /usr/bin/python3 /assemble.py /.pinfold/runtime
LABEL pinfold.role=build

FROM scratch
COPY --from=build /.pinfold/runtime /.pinfold/runtime
COPY fill.py /
ENTRYPOINT ["/.pinfold/runtime/bin/python3", "-I", "-S", "/fill.py"]
