{{- range $name, $pipeline := .Values.pipelines }}
{{- $context := dict "root" $ "name" $name "pipeline" $pipeline }}
{{- include "lakefeed.checkConfig" $context }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lakefeed.pipelineName" $context }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lakefeed.labels" $ | nindent 4 }}
  annotations:
    # The next upgrade's notes name the shards that it retires.
    lakefeed/shards: {{ $pipeline.shards | default 1 | int | quote }}
data:
  lakefeed.yaml: | {{- include "lakefeed.config" $context | nindent 4 }}
{{- else }}
{{- fail "pipelines is empty: the chart's values.yaml has an example" }}
{{- end }}
