# For promtool: each shipped alert fires for the server in trouble, and only it.
rule_files:
  - ../../../conf/prometheus-alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'aka_queue_delay_seconds{instance="full"}', values: 2x30}
      - {series: 'aka_queue_delay_seconds{instance="busy"}', values: 0.1x30}
      - {series: 'aka_queue_delay_seconds{instance="blip"}', values: 0x24 3 0x5}
      - {series: 'aka_queue_length{instance="stalled"}', values: 40x30}
      - {series: 'aka_requests_total{instance="stalled"}', values: 7x30}
      - {series: 'aka_queue_length{instance="busy"}', values: 2x30}

      - {series: 'up{job="adaptive-keepalive",instance="mute"}', values: 0x30}
      - {series: 'up{job="web",instance="hung"}', values: 1x10 0x20}
      - {series: 'aka_age_seconds{job="web",instance="hung"}', values: 1+60x10}
      - {series: 'up{job="web",instance="busy"}', values: 1x30}
      - {series: 'aka_age_seconds{job="web",instance="busy"}', values: 1+60x30}
      - {series: 'up{job="mail",instance="other"}', values: 0x30}

      - {series: 'aka_gateway_restarts_total{instance="crashing"}', values: 0x20 1x10}
      - {series: 'aka_gateway_restarts_total{instance="busy"}', values: 1x30}
      - {series: 'aka_info{instance="failed",gateway="failed"}', values: 1x30}
      - {series: 'aka_info{instance="busy",gateway="on"}', values: 1x30}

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
          - {labels: '{alertname="KeepAliveScrapeFailed",instance="mute"}', value: 1}
          - {labels: '{alertname="KeepAliveScrapeFailed",instance="hung"}', value: 1}
          - {labels: '{alertname="KeepAliveGatewayFailing",instance="crashing"}', value: 1}
          - {labels: '{alertname="KeepAliveGatewayFailing",instance="failed"}', value: 1}
          - {labels: '{alertname="KeepAliveWorkersExhausted",instance="full"}', value: 1}
          - {labels: '{alertname="KeepAliveWorkersExhausted",instance="stalled"}', value: 1}
          - {labels: '{alertname="KeepAliveClosingOften",instance="closing"}', value: 1}
          - {labels: '{alertname="KeepAliveWouldHelp",instance="observing"}', value: 1}
          - {labels: '{alertname="KeepAliveInactive",instance="off"}', value: 1}
          - {labels: '{alertname="KeepAliveAdvice",instance="spinning"}', value: 1}
          - {labels: '{alertname="KeepAliveOverBudget",instance="large"}', value: 1}
