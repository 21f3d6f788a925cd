{{- if not .Values.auth.existingSecret }}
{{- $name := include "coalray.secret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "coalray.labels" . | nindent 4 }}
  annotations:
    {{- /* KubeRay needs the token to delete a running RayJob, and Helm deletes Secrets first. */}}
    helm.sh/resource-policy: keep
data:
  {{- range list "auth_token" "api_key" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
{{- end }}
