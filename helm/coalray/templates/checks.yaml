{{- include "coalray.needsKubeRay" . }}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,28}[a-z0-9])?$" .Release.Name) }}
{{- fail "For KubeRay, the release's name must start with a letter and be at most 30 letters, digits and hyphens." }}
{{- end }}
{{- if gt (int .Values.workers.min) (int .Values.workers.max) }}
{{- fail "workers.min is greater than workers.max." }}
{{- end }}
