# For promtool: each shipped alert fires for the server in trouble, and only it.
rule_files:
  - ../../../conf/prometheus-alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'aka_queue_delay_seconds{instance="full"}', values: 2x30}
      - {series: 'aka_workers_idle{instance="full"}', values: 0x30}
      - {series: 'aka_queue_delay_seconds{instance="busy"}', values: 0.1x30}
      - {series: 'aka_workers_idle{instance="busy"}', values: 0x30}

      - {series: 'aka_requests_total{instance="closing"}', values: 0+100x30}
      - {series: 'aka_closed_announced_total{instance="closing"}', values: 0x30}
      - {series: 'aka_requests_total{instance="closing",vhost="a"}', values: 0+100x30}
      - {series: 'aka_closed_announced_total{instance="closing",vhost="a"}', values: 0+60x30}
      - {series: 'aka_requests_total{instance="busy"}', values: 0+100x30}
      - {series: 'aka_closed_announced_total{instance="busy"}', values: 0+5x30}

      - {series: 'aka_info{instance="observing",mode="observe"}', values: 1x30}
      - {series: 'aka_workers{instance="observing"}', values: 32x30}
      - {series: 'aka_workers_idle{instance="observing"}', values: 30x30}
      - {series: 'aka_workers_short{instance="observing"}', values: 1x30}
      - {series: 'aka_info{instance="acting",mode="on"}', values: 1x30}
      - {series: 'aka_workers{instance="acting"}', values: 32x30}
      - {series: 'aka_workers_idle{instance="acting"}', values: 30x30}
      - {series: 'aka_workers_short{instance="acting"}', values: 1x30}

      - {series: 'aka_active{instance="off"}', values: 0x30}
      - {series: 'aka_active{instance="busy"}', values: 1x30}
      - {series: 'aka_active{instance="busy",vhost="a"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="KeepAliveWorkersExhausted",instance="full"}', value: 1}
          - {labels: '{alertname="KeepAliveClosingOften",instance="closing"}', value: 1}
          - {labels: '{alertname="KeepAliveWouldHelp",instance="observing"}', value: 1}
          - {labels: '{alertname="KeepAliveInactive",instance="off"}', value: 1}
