# For each alert, eth0 is past the threshold and eth1 is short of it.
rule_files: [../../../packaging/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="nettb", instance="a"}', values: 0x70}
      - {series: 'up{job="nettb", instance="b"}', values: 1x70}
      - {series: 'nettb_state{target="eth0", direction="egress", state="broken"}', values: 1x70}
      - {series: 'nettb_state{target="eth1", direction="egress", state="broken"}', values: 0x70}
      - {series: 'nettb_state{target="eth1", direction="egress", state="counting"}', values: 1x70}
      - {series: 'nettb_packets_total{target="eth0", direction="egress", rule="", verdict="passed"}', values: 0+300x70}
      - {series: 'nettb_packets_total{target="eth0", direction="egress", rule="", verdict="delayed"}', values: 0+300x70}
      - {series: 'nettb_packets_total{target="eth0", direction="egress", rule="web", verdict="dropped"}', values: 0+100x70}
      - {series: 'nettb_packets_total{target="eth1", direction="egress", rule="", verdict="passed"}', values: 0+950x70}
      - {series: 'nettb_packets_total{target="eth1", direction="egress", rule="", verdict="dropped"}', values: 0+400x70}
      - {series: 'nettb_packets_total{target="eth1", direction="egress", rule="", verdict="handed_back"}', values: 0+350x70}
      - {series: 'nettb_packets_total{target="eth0", direction="egress", rule="web", verdict="handed_back"}', values: 0x70}
      - {series: 'nettb_rate_limit_bytes_per_second{target="eth0", direction="egress", rule="", bucket="shared"}', values: 100x70}
      - {series: 'nettb_rate_limit_bytes_per_second{target="eth0", direction="egress", rule="web", bucket="shared"}', values: 50x70}
      - {series: 'nettb_bytes_total{target="eth0", direction="egress", rule="", verdict="passed"}', values: 0+3000x70}
      - {series: 'nettb_bytes_total{target="eth0", direction="egress", rule="web", verdict="passed"}', values: 0+3000x70}
      - {series: 'nettb_rate_limit_bytes_per_second{target="eth1", direction="egress", rule="", bucket="shared"}', values: 100x70}
      - {series: 'nettb_bytes_total{target="eth1", direction="egress", rule="", verdict="passed"}', values: 0+5400x70}
      - {series: 'nettb_queue_delay_seconds{target="eth0", direction="egress"}', values: 0.25x70}
      - {series: 'nettb_queue_delay_seconds{target="eth1", direction="egress"}', values: 0.15x70}
      - {series: 'nettb_flow_table_full{target="eth0", direction="egress"}', values: 1x70}
      - {series: 'nettb_flow_table_full{target="eth1", direction="egress"}', values: 0x65 1x4}
      - {series: 'nettb_quota_bytes{target="eth0", direction="egress", rule=""}', values: 1000x70}
      - {series: 'nettb_quota_used_bytes{target="eth0", direction="egress", rule=""}', values: 800x70}
      - {series: 'nettb_quota_bytes{target="eth1", direction="egress", rule=""}', values: 1000x70}
      - {series: 'nettb_quota_used_bytes{target="eth1", direction="egress", rule=""}', values: 799x70}
      - {series: 'nettb_quota_packets{target="eth0", direction="egress", rule="web"}', values: 10x70}
      - {series: 'nettb_quota_used_packets{target="eth0", direction="egress", rule="web"}', values: 9x70}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 1m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 70m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="NettbDown", alertstate="firing", severity="warning", job="nettb", instance="a"}'}
          - {value: 1, labels: 'ALERTS{alertname="NettbLimitBroken", alertstate="firing", severity="critical", target="eth0", direction="egress", state="broken"}'}
          - {value: 1, labels: 'ALERTS{alertname="NettbDroppingPackets", alertstate="firing", severity="warning", target="eth0", direction="egress"}'}
          - {value: 1, labels: 'ALERTS{alertname="NettbRateReached", alertstate="firing", severity="info", target="eth0", direction="egress"}'}
          - {value: 1, labels: 'ALERTS{alertname="NettbQueueLong", alertstate="firing", severity="warning", target="eth0", direction="egress"}'}
          - {value: 1, labels: 'ALERTS{alertname="NettbFlowTableFull", alertstate="firing", severity="warning", target="eth0", direction="egress"}'}
          - {value: 1, labels: 'ALERTS{alertname="NettbQuotaNearlyUsed", alertstate="firing", severity="warning", target="eth0", direction="egress"}'}
          - {value: 1, labels: 'ALERTS{alertname="NettbQuotaNearlyUsed", alertstate="firing", severity="warning", target="eth0", direction="egress", rule="web"}'}
    alert_rule_test:
      - alertname: NettbDroppingPackets
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, target: eth0, direction: egress}
            exp_annotations: {summary: eth0 egress drops 25% of its packets}
