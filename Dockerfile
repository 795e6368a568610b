FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# .git comes too: go build stamps the version from it.
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /out/ ./cmd/gitdoor ./cmd/gitdoor-sandbox

# Bookworm has git 2.39. tini reaps the processes that a cancelled git leaves behind.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /var/lib/gitdoor --shell /usr/sbin/nologin gitdoor \
 && install -d -o gitdoor -g gitdoor -m 700 /var/lib/gitdoor
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001
# Mount gitdoor.yaml here, with data_dir: /var/lib/gitdoor.
WORKDIR /etc/gitdoor
VOLUME /var/lib/gitdoor
EXPOSE 8417 8418
HEALTHCHECK --interval=15s --timeout=10s --start-period=5m CMD ["gitdoor", "health", "--config", "/etc/gitdoor/gitdoor.yaml"]
ENTRYPOINT ["tini", "--", "gitdoor"]
CMD ["serve", "--config", "/etc/gitdoor/gitdoor.yaml"]
