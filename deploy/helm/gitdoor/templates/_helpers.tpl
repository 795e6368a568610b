{{- define "gitdoor.selector" -}}
app.kubernetes.io/name: gitdoor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gitdoor.scheme" -}}
{{ if .Values.tlsSecretName }}https{{ else }}http{{ end }}
{{- end }}

{{/* The Secret's entry that holds the signing key, if the door signs. */}}
{{- define "gitdoor.signingKey" -}}
{{ with .Values.config.signing }}{{ .key_file | default "agent.key" | base }}{{ end }}
{{- end }}

{{/* The door's config file: the values' keys, and those that must agree with the pod. */}}
{{- define "gitdoor.config" -}}
{{- range list "listen" "admin_listen" "health_listen" "tls" "admin_tls" "data_dir" "cache_dir" "database_url" }}
{{- if hasKey $.Values.config . }}
{{- fail (printf "the chart sets config.%s itself; take it out of the values" .) }}
{{- end }}
{{- end }}
{{- if not .Values.config.github.app_id }}
{{- fail "set config.github.app_id to the GitHub App's id" }}
{{- end }}
{{- $config := dict "listen" "0.0.0.0:8417" "admin_listen" "0.0.0.0:8418" "data_dir" "/var/lib/gitdoor/data" }}
{{- $url := printf "%s://%s.%s.svc:8417" (include "gitdoor.scheme" .) .Release.Name .Release.Namespace }}
{{- $_ := set $config "public_url" $url }}
{{- $_ = set $config "health_listen" "0.0.0.0:8419" }}
{{- $_ = set $config "github" (dict "private_key_file" "/run/gitdoor/key/app.pem") }}
{{- if .Values.postgres }}
{{- $_ = set $config "database_url" "${DATABASE_URL}" }}
{{- end }}
{{- if .Values.tlsSecretName }}
{{- $files := dict "cert_file" "/run/gitdoor/tls/tls.crt" "key_file" "/run/gitdoor/tls/tls.key" }}
{{- $_ = set $config "tls" $files }}
{{- $_ = set $config "admin_tls" $files }}
{{- end }}
{{- $config = mergeOverwrite $config (deepCopy .Values.config) }}
{{- with include "gitdoor.signingKey" . }}
{{- $_ = set $config.signing "key_file" (printf "/run/gitdoor/key/%s" .) }}
{{- end }}
{{- with .Values.botToken.serviceAccount }}
{{- $oidc := dict "issuer" $.Values.botToken.issuer "audience" "gitdoor" "claims" (dict "sub" (print "system:serviceaccount:" .)) }}
{{- if hasPrefix "https://kubernetes.default" $oidc.issuer }}
{{- $oidc = merge $oidc (dict "ca_file" "/run/gitdoor/cluster/ca.crt" "token_file" "/run/gitdoor/cluster/token") }}
{{- end }}
{{- $_ = set $config "api_keys" (append $config.api_keys (dict "name" "bot-pod" "oidc" $oidc "grants" (list "runs:write"))) }}
{{- end }}
{{- with .Values.signIn }}{{ if .image }}
{{- if not (and .issuer .clientID .url .claims) }}
{{- fail "signIn needs issuer, clientID, url and claims" }}
{{- end }}
{{- $oidc := dict "issuer" .issuer "audience" .clientID "claims" .claims }}
{{- $_ = set $config "api_keys" (append $config.api_keys (dict "name" "people" "oidc" $oidc "grants" (list "audit:read"))) }}
{{- end }}{{ end }}
{{- toYaml $config }}
{{- end }}
