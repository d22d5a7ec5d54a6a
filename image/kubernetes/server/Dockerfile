# `make image-server` builds the sandbox image and the CLI, then this file.
ARG SANDBOX_IMAGE=a13n-sandbox:local
FROM ${SANDBOX_IMAGE} AS sandbox

FROM scratch
COPY --from=sandbox /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY dist/image/a13n-sandbox /usr/local/bin/
ENV HOME=/tmp
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/a13n-sandbox"]
CMD ["serve", "--help"]
