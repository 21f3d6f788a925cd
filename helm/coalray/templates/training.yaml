{{- if .Values.training.enabled }}
{{- $stem := printf "%s-train" .Release.Name }}
{{- include "coalray.immutable" (dict "root" . "kind" "RayJob" "stem" $stem "spec" (include "coalray.rayJob" .)) }}
{{- end }}
