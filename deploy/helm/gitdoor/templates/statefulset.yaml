{{- if and (gt (int .Values.replicas) 1) (not .Values.postgres) }}
{{- fail "several doors need one database: set postgres to true, or replicas to 1" }}
{{- end }}
{{- $secret := required "set secretName to the Secret that holds app.pem and the API keys" .Values.secretName }}
{{- $config := include "gitdoor.config" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name }}-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "gitdoor.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gitdoor.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $config | quote }} # so that a new config restarts the doors
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # These would set variables such as GITDOOR_PORT.
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "gitdoor.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: door
          image: {{ required "set image to one built from the Dockerfile" .Values.image | quote }}
          # Only what the config names, so that no private key is in the env too.
          env:
            {{- $given := list }}
            {{- range .Values.env }}
            {{- $given = append $given .name }}
            - {{ toJson . }}
            {{- end }}
            {{- range regexFindAll `\$\{[A-Za-z_][A-Za-z0-9_]*\}` $config -1 | uniq }}
            {{- $name := trimAll "${}" . }}
            {{- if not (has $name $given) }}
            - name: {{ quote $name }}
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: {{ quote $name }}}
            {{- end }}
            {{- end }}
          ports:
            - {name: git, containerPort: 8417}
            - {name: admin, containerPort: 8418}
            - {name: health, containerPort: 8419}
          # A migration of the store runs before the listeners open.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 4
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/gitdoor, readOnly: true}
            - {name: key, mountPath: /run/gitdoor/key, readOnly: true}
            - {name: data, mountPath: /var/lib/gitdoor}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tlsSecretName }}
            - {name: tls, mountPath: /run/gitdoor/tls, readOnly: true}
            {{- end }}
            {{- if .Values.botToken.serviceAccount }}
            - {name: cluster, mountPath: /run/gitdoor/cluster, readOnly: true}
            {{- end }}
        {{- with .Values.signIn }}{{ if .image }}
        - name: signin
          image: {{ quote .image }}
          args:
            - --provider=oidc
            - {{ print "--oidc-issuer-url=" .issuer | quote }}
            - {{ print "--client-id=" .clientID | quote }}
            - {{ print "--redirect-url=" (trimSuffix "/" .url) "/oauth2/callback" | quote }}
            - --http-address=0.0.0.0:4180
            - --upstream={{ include "gitdoor.scheme" $ }}://127.0.0.1:8418
            - --ssl-upstream-insecure-skip-verify # it is in this pod, under another name
            - --scope=openid email profile{{ if hasKey .claims "groups" }} groups{{ end }}
            - --email-domain=* # the door decides, by the claims
            - --pass-authorization-header
            - --code-challenge-method=S256
            - --skip-provider-button
            - --cookie-refresh=4m
          env:
            {{- range list "OAUTH2_PROXY_CLIENT_SECRET" "OAUTH2_PROXY_COOKIE_SECRET" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}
            {{- end }}
          ports:
            - {name: signin, containerPort: 4180}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        {{- end }}{{ end }}
      volumes:
        {{- if .Values.botToken.serviceAccount }}
        - name: cluster # with which the door asks the cluster for its keys
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- end }}
        - name: config
          configMap: {name: {{ .Release.Name }}}
        - name: key
          secret:
            secretName: {{ quote $secret }}
            items:
              - {key: app.pem, path: app.pem}
              {{- with include "gitdoor.signingKey" . }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- end }}
            defaultMode: 288 # 0440
        - name: tmp
          emptyDir: {}
        {{- with .Values.tlsSecretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 288
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size | quote }}
