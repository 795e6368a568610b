apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
data:
  gitdoor.yaml: |
    {{- include "gitdoor.config" . | nindent 4 }}
