FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /lockstep . && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /lockstep /lockstep
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
WORKDIR /data
# Nothing outside a container can reach its loopback address.
ENV LOCKSTEP_CONFIG=/etc/lockstep/config.yaml LOCKSTEP_LISTEN=0.0.0.0:6380 LOCKSTEP_ADMIN=0.0.0.0:6381
EXPOSE 6380 6381
ENTRYPOINT ["/lockstep"]
CMD ["serve"]
