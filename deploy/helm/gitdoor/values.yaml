# docs/kubernetes.md says how to install this chart.

# Required. An image built from the Dockerfile, with its tag or digest.
image: ""
imagePullSecrets: []

# Required. A Secret that holds app.pem, BOT_KEY, ADMIN_KEY, AUDIT_KEY and INCIDENT_KEY.
# Of its entries, the door gets as variables only those that config names as ${NAME}.
secretName: ""

# If true, the Secret also holds DATABASE_URL. If false, the store is SQLite on the door's volume.
postgres: false
# More than one needs postgres.
replicas: 1

# More variables for the door, such as HTTPS_PROXY, as in a container's env.
env: []

# A kubernetes.io/tls Secret for the git and admin listeners. With none they speak plain HTTP.
tlsSecretName: ""

# Any keys of docs/configuration.md, except listeners, certificates, directories and the database.
config:
  github:
    app_id: 0 # required
  api_keys:
    - {name: bot, token: "${BOT_KEY}", grants: ["runs:write"]}
    - {name: identity-admin, token: "${ADMIN_KEY}", grants: ["identity:write"]}
    - {name: security, token: "${AUDIT_KEY}", grants: ["audit:read"]}
    - {name: on-call, token: "${INCIDENT_KEY}", grants: ["incident:write"]}
  shutdown_delay: 5s # for the Services to stop sending connections to a door that is stopping
  # To sign commits, name the machine user, and put its key in the Secret as agent.key.
  # signing: {login: acme-agent}
  # Both must fit the volume, with room for the store and for packs under way.
  limits:
    max_mirror_bytes: 60GiB
    max_cache_bytes: 10GiB

# To let the bot call with its pod's token, and no key. docs/access.md has the bot's side.
botToken:
  serviceAccount: "" # as NAMESPACE:NAME
  issuer: https://kubernetes.default.svc.cluster.local

# To put oauth2-proxy before the audit page. The Secret then also holds
# OAUTH2_PROXY_CLIENT_SECRET and OAUTH2_PROXY_COOKIE_SECRET.
signIn:
  image: "" # of oauth2-proxy 7
  issuer: ""
  clientID: ""
  url: "" # at which people reach the Service NAME-signin
  claims: {} # who may read the log, such as {groups: security}
  from: [] # NetworkPolicy peers that may reach it, such as the ingress

sandboxes:
  # Required. The pods that podSelector picks there can reach only the door's git port, DNS and moreEgress.
  namespaces: []
  podSelector: {} # every pod
  # NetworkPolicy egress rules, such as one for a model's API. None may lead to GitHub.
  moreEgress: []
  dns:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: kube-system}
    podSelector:
      matchLabels: {k8s-app: kube-dns}
  # CIDRs of a DNS cache that runs on each node, which no selector can pick. With NodeLocal DNSCache,
  # give its address, usually 169.254.20.10/32, and that of the Service kube-dns.
  dnsAddresses: []

# NetworkPolicy peers that may reach the admin port: the bot, and what serves the audit page to people.
adminFrom:
  - podSelector:
      matchLabels: {gitdoor-admin-client: "true"}
# NetworkPolicy peers that may scrape /metrics.
metricsFrom: []

# Each door has a volume of its own.
storage:
  size: 100Gi
  className: ""

resources:
  requests: {cpu: 500m, memory: 512Mi}

# As long as your slowest push.
terminationGracePeriodSeconds: 300
podAnnotations: {}
nodeSelector: {}
tolerations: []
