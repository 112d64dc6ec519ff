{{- $labels := merge (include "lakefeed.labels" . | fromYaml) (.Values.monitoring.labels | default dict) }}
{{- $metadata := dict "name" (include "lakefeed.fullname" .) "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "lakefeed.releaseSelector" . | nindent 6 }}
      # A scheduled pod that has finished would look like a pipeline that is down.
      app.kubernetes.io/component: continuous
  podMetricsEndpoints:
    - {port: http, path: /metrics}
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
