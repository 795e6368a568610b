# A door, and a network on which a sandbox can reach nothing but its git listener.
# docs/operations.md says how to start it.
#
#   sandboxes (internal) -> gate:8417 -> door:8417 -> GitHub
#   this machine's 127.0.0.1:8418     -> door:8418
name: gitdoor

services:
  door:
    build: ..
    image: gitdoor
    restart: unless-stopped
    environment:
      APP_ID: ${APP_ID:?set APP_ID to the GitHub App's id}
      BOT_KEY: ${BOT_KEY:?set BOT_KEY to a long random text}
      ADMIN_KEY: ${ADMIN_KEY:?set ADMIN_KEY to a long random text}
      AUDIT_KEY: ${AUDIT_KEY:?set AUDIT_KEY to a long random text}
      INCIDENT_KEY: ${INCIDENT_KEY:?set INCIDENT_KEY to a long random text}
    secrets: [app.pem]
    volumes:
      - ./gitdoor.yaml:/etc/gitdoor/gitdoor.yaml:ro
      - data:/var/lib/gitdoor
    networks: [control]
    ports: ["127.0.0.1:8418:8418"]
    stop_grace_period: 5m # pushes under way finish
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # A container answers for all its addresses on each of its networks. So the door
  # stays off the sandboxes' network, and this passes one port across.
  gate:
    image: haproxy:3.0-alpine
    restart: unless-stopped
    depends_on: [door]
    volumes: ["./gate.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    networks: [control, sandboxes]
    sysctls: {net.ipv4.ip_forward: 0}
    stop_grace_period: 5m
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # A stand-in for your agent's image: docker compose run --rm -e NAME... sandbox
  sandbox:
    profiles: [sandbox]
    image: gitdoor
    pull_policy: never
    entrypoint: [tini, --]
    command: [bash]
    working_dir: /tmp
    healthcheck: {disable: true}
    networks: [sandboxes]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

networks:
  control:
  sandboxes:
    name: gitdoor-sandboxes
    internal: true
    driver_opts:
      com.docker.network.bridge.inhibit_ipv4: "true" # the host takes no IPv4 address here

volumes:
  data:

secrets:
  app.pem:
    file: ./app.pem
