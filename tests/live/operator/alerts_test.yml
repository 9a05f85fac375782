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

      - {series: 'aka_advice{instance="observing",verdict="turn_on"}', values: 1x30}
      - {series: 'aka_advice{instance="spinning",verdict="more_cpu"}', values: 1x30}
      - {series: 'aka_advice{instance="busy",verdict="coping"}', values: 1x30}

      - {series: 'aka_memory_used_bytes{instance="large"}', values: 900x30}
      - {series: 'aka_memory_budget_bytes{instance="large"}', values: 500x30}
      - {series: 'aka_memory_used_bytes{instance="busy"}', values: 510x30}
      - {series: 'aka_memory_budget_bytes{instance="busy"}', values: 500x30}
      - {series: 'aka_memory_used_bytes{instance="off"}', values: 0x30}
      - {series: 'aka_memory_budget_bytes{instance="off"}', values: 0x30}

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
          - {labels: '{alertname="KeepAliveAdvice",instance="spinning"}', value: 1}
          - {labels: '{alertname="KeepAliveOverBudget",instance="large"}', value: 1}
