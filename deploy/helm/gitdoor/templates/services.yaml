apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    {{- include "gitdoor.selector" . | nindent 4 }}
  ports:
    - {name: git, port: 8417, targetPort: git}
---
# This one stands apart, so that exposing the git Service never exposes the admin API.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-admin
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    {{- include "gitdoor.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 8418, targetPort: admin}
---
# This one lists each door, for scrapes.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gitdoor.selector" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "gitdoor.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8419, targetPort: health}
{{- if .Values.signIn.image }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-signin
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    {{- include "gitdoor.selector" . | nindent 4 }}
  ports:
    - {name: signin, port: 4180, targetPort: signin}
{{- end }}
