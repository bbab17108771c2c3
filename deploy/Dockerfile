# From the root of the checkout: docker build -f deploy/Dockerfile -t weir .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN GOWORK=off make build VERSION="$VERSION" && mkdir /spool

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/weir /usr/local/bin/weir
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /spool /spool
ENV WEIR_SPOOL_DIR=/spool
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/weir"]
