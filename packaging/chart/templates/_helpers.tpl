{{/* A node has room for one agent, so every object has the one name. */}}
{{- define "nettb.metadata" -}}
name: nettb
labels:
  app.kubernetes.io/name: nettb
{{- end }}
