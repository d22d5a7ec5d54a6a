# `make image-probe` builds the sandbox image and both programs, then this file.
ARG SANDBOX_IMAGE=a13n-sandbox:local
FROM ${SANDBOX_IMAGE}

# /data keeps the installed agents and each probe's sandbox, and /records the results.
RUN install -d -o sandbox -g sandbox /data /records
COPY dist/image/a13n-envd dist/image/a13n-sandbox /usr/local/bin/

# The daemon's settings are for the one that the base image starts, and not for those of the probes.
ENTRYPOINT ["tini", "--", "env", \
  "--unset=A13N_ENVD_EXECUTION_UID", "--unset=A13N_ENVD_EXECUTION_GID", "--unset=A13N_ENVD_FULL_CONTROL", \
  "--unset=A13N_ENVD_STATE_DIR", "--unset=A13N_ENVD_RUNTIME_DIR", \
  "a13n-sandbox", "probe", "--driver=native", "--yes"]
CMD ["--help"]
ENV HOME=/data
USER 1000:1000
WORKDIR /records
