# Example alert rules for the metrics of `nettb serve --listen`. The thresholds are starting points.
groups:
  - name: nettb
    rules:
      - alert: NettbDown
        expr: up{job="nettb"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "nettb on {{ $labels.instance }} cannot be scraped; its limits hold, but new targets get none"

      - alert: NettbLimitBroken
        expr: nettb_state{state="broken"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The limit on {{ $labels.target }} {{ $labels.direction }} is broken; nettb status says why"

      # What is handed back to a local TCP sender counts as dropped, but is not lost.
      - alert: NettbDroppingPackets
        expr: |
          (
            sum without (rule, verdict) (rate(nettb_packets_total{verdict="dropped"}[5m]))
              - sum without (rule, verdict) (rate(nettb_packets_total{verdict="handed_back"}[5m]))
          ) / (
            sum without (rule, verdict) (rate(nettb_packets_total{verdict=~"passed|dropped"}[5m]))
              - sum without (rule, verdict) (rate(nettb_packets_total{verdict="handed_back"}[5m]))
          ) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} {{ $labels.direction }} drops {{ $value | humanizePercentage }} of its packets"

      - alert: NettbRateReached
        expr: |
          sum without (rule, verdict) (rate(nettb_bytes_total{verdict="passed"}[5m]))
            / sum without (rule, bucket) (nettb_rate_limit_bytes_per_second{rule="", bucket="shared"}) > 0.95
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.target }} {{ $labels.direction }} has been at its rate for an hour"

      - alert: NettbQueueLong
        expr: avg_over_time(nettb_queue_delay_seconds[5m]) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Packets of {{ $labels.target }} {{ $labels.direction }} wait {{ $value | humanizeDuration }}"

      - alert: NettbQuotaNearlyUsed
        expr: nettb_quota_used_bytes / nettb_quota_bytes >= 0.8 or nettb_quota_used_packets / nettb_quota_packets >= 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} {{ $labels.direction }}{{ with $labels.rule }} rule {{ . }}{{ end }} has used {{ $value | humanizePercentage }} of its quota"

      - alert: NettbFlowTableFull
        expr: nettb_flow_table_full == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "New flows on {{ $labels.target }} {{ $labels.direction }} share one bucket, as its flow table is full; raise --max-flows"
