{{- /* The model that is being served stays, unless serve.model has changed since it was named. */}}
{{- include "coalray.needsKubeRay" . }}
{{- $model := .Values.serve.model }}
{{- $notes := dig "metadata" "annotations" dict (lookup "ray.io/v1" "RayService" .Release.Namespace .Release.Name) }}
{{- if and (hasKey $notes "coalray/model") (eq $model (get $notes "coalray/model-in-values")) }}
{{- $model = get $notes "coalray/model" }}
{{- end }}
{{- if $model }}
{{ include "coalray.rayService" (dict "root" . "model" $model) }}
{{- end }}
