{{- $values := .Values }}
{{- $own := .Values.retrain }}
{{- if $own.schedule }}
{{- $labels := include "muse.labels" (dict "root" . "role" "retrain") }}
{{- $secure := not $values.insecure }}
{{- $mutual := and $secure $values.secrets.clientCa }}
{{- if and $mutual (not $own.clientCertificate) }}
{{- fail "with secrets.clientCa, set retrain.clientCertificate" }}
{{- end -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-retrain
  labels: {{- $labels | nindent 4 }}
spec:
  schedule: {{ quote $own.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A second try would hide a failed gate. The next run is the retry.
      backoffLimit: 0
      template:
        metadata:
          labels: {{- $labels | nindent 12 }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          imagePullSecrets: {{ toJson $values.image.pullSecrets }}
          nodeSelector: {{ toJson $own.nodeSelector }}
          tolerations: {{ toJson $own.tolerations }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: muse
              image: {{ $own.repository }}:{{ $values.image.tag | default .Chart.AppVersion }}
              command:
                - sh
                - -c
                - 'muse "$@"; code=$?; case $code in 4|5) exit 0;; *) exit $code;; esac'
                - muse
              args:
                - retrain
                - --server={{ .Release.Name }}-gateway:50051
                - --releases=/releases/retrained
                {{- if $secure }}
                - --tls-ca=/etc/muse/tls/ca.crt
                {{- end }}
                {{- if $mutual }}
                - --tls-cert=/etc/muse/client/tls.crt
                - --tls-key=/etc/muse/client/tls.key
                {{- end }}
                {{- range $own.extraArgs }}
                - {{ quote . }}
                {{- end }}
              env:
                - { name: MUSE_CACHE, value: /tmp/muse }
                - name: MUSE_DATABASE
                  valueFrom:
                    secretKeyRef: { name: {{ quote $values.secrets.database }}, key: url }
                {{- if and $secure $values.secrets.tokens }}
                - name: MUSE_TOKEN
                  valueFrom:
                    secretKeyRef: { name: {{ quote $own.token }}, key: token }
                {{- end }}
              resources: {{ toJson $own.resources }}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: releases, mountPath: /releases }
                - { name: tmp, mountPath: /tmp }
                {{- if $secure }}
                - { name: tls, mountPath: /etc/muse/tls, readOnly: true }
                {{- end }}
                {{- if $mutual }}
                - { name: client, mountPath: /etc/muse/client, readOnly: true }
                {{- end }}
          volumes:
            - name: releases
              persistentVolumeClaim: { claimName: {{ quote $values.releases.claim }} }
            - { name: tmp, emptyDir: {} }
            {{- if $secure }}
            - name: tls
              secret:
                secretName: {{ quote $values.secrets.tls }}
                items: [{ key: ca.crt, path: ca.crt }]
            {{- end }}
            {{- if $mutual }}
            - { name: client, secret: { secretName: {{ quote $own.clientCertificate }} } }
            {{- end }}
{{- end }}
