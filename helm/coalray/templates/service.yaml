{{- /* The model that is being served stays, unless serve.model names another than it did then. */}}
{{- include "coalray.needsKubeRay" . }}
{{- $model := .Values.serve.model }}
{{- $notes := dig "metadata" "annotations" dict (lookup "ray.io/v1" "RayService" .Release.Namespace .Release.Name) }}
{{- if and (hasKey $notes "coalray/model") (has $model (list "" (get $notes "coalray/model-in-values"))) }}
{{- $model = get $notes "coalray/model" }}
{{- end }}
{{- /* Helm 3 adopts an object without applying anything to it. */}}
{{- if and $notes (semverCompare "<4.0.0-0" .Capabilities.HelmVersion.Version) (ne (get $notes "coalray/model") (get $notes "coalray/model-in-values")) }}
{{- fail "After `coalray cluster deploy`, upgrade with Helm 4." }}
{{- end }}
{{- if $model }}
{{ include "coalray.rayService" (dict "root" . "model" $model) }}
{{- end }}
