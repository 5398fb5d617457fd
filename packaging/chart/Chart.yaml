apiVersion: v2
name: nettb
description: Limits the bandwidth of pods as their annotations ask, with eBPF
type: application
version: 0.3.0
home: https://github.com/nettb/nettb
