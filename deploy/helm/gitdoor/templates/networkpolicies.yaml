{{- $sandboxes := .Values.sandboxes }}
{{- $pods := $sandboxes.podSelector | default dict }}
{{- if not $sandboxes.namespaces }}
{{- fail "set sandboxes.namespaces to where the sandboxes run" }}
{{- end }}
{{- if has .Release.Namespace $sandboxes.namespaces }}
{{- fail "sandboxes.namespaces names the door's own, where its Secret is; give sandboxes another namespace" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector:
    matchLabels:
      {{- include "gitdoor.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8417, protocol: TCP}]
      from:
        {{- range $sandboxes.namespaces }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}
          podSelector: {{ toJson $pods }}
        {{- end }}
    {{- /* A rule with no peers would admit everyone, so it is left out. */}}
    {{- with .Values.adminFrom }}
    - ports: [{port: 8418, protocol: TCP}]
      from: {{ toJson . }}
    {{- end }}
    {{- with .Values.signIn.from }}
    - ports: [{port: 4180, protocol: TCP}]
      from: {{ toJson . }}
    {{- end }}
    {{- with .Values.metricsFrom }}
    - ports: [{port: 8419, protocol: TCP}]
      from: {{ toJson . }}
    {{- end }}
{{- range $sandboxes.namespaces }}
---
# This makes the door a sandbox's only way to GitHub.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-sandboxes
  namespace: {{ quote . }}
spec:
  podSelector: {{ toJson $pods }}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 8417, protocol: TCP}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels:
              {{- include "gitdoor.selector" $ | nindent 14 }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
      to:
        - {{ toJson $sandboxes.dns }}
        {{- range $sandboxes.dnsAddresses }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
    {{- range $sandboxes.moreEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
