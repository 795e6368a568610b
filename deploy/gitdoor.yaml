# The door of compose.yaml. docs/configuration.md lists every key.
listen: 0.0.0.0:8417
admin_listen: 0.0.0.0:8418 # on the control network alone
public_url: http://gate:8417
data_dir: /var/lib/gitdoor

github:
  app_id: ${APP_ID}
  private_key_file: /run/secrets/app.pem

api_keys:
  - {name: bot, token: "${BOT_KEY}", grants: ["runs:write"]}
  - {name: identity-admin, token: "${ADMIN_KEY}", grants: ["identity:write"]}
  - {name: security, token: "${AUDIT_KEY}", grants: ["audit:read"]}
  - {name: on-call, token: "${INCIDENT_KEY}", grants: ["incident:write"]}
