# The image that packaging/Containerfile builds, in your registry.
image: localhost/nettb:latest
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# A config file, as for `nettb serve`, that every node keeps applied.
config:
  version: 1
  limits: []

# The node's port for /metrics and the probes.
port: 9847
# Addresses or prefixes that may read /metrics, beside the cluster's pods and nodes.
metricsFrom: []

# A ConfigMap with the Grafana dashboard, for Grafana's sidecar to load.
dashboard:
  enabled: false
  namespace: ""

# Where the runtime keeps things on the node.
paths:
  plugins: /opt/cni/bin
  networks: /etc/cni/net.d
  cache: /var/lib/cni
  namespaces: /var/run/netns

# Chain the plugin although none of the network's other plugins is in paths.plugins.
force: false

# Take the plugin and every limit off each node, as `helm uninstall` does.
uninstall: false

maxUnavailable: 10%
priorityClassName: system-node-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
resources:
  requests: {cpu: 10m, memory: 64Mi}
