# Example alerts. Name this file under rule_files in prometheus.yml.
groups:
  - name: adaptive-keepalive
    rules:
      # Over a minute, since a queue that is empty at one scrape is not over. With
      # no gateway, a wait cannot be timed while no request ends.
      - alert: KeepAliveWorkersExhausted
        expr: >-
          max_over_time(aka_queue_delay_seconds[1m]) >= 1
          or (aka_queue_length > 0
          and sum without (vhost) (rate(aka_requests_total[2m])) == 0)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Requests to {{ $labels.instance }} wait over a second for a worker
          description: akactl top says why, and who holds the workers.

      # With no gateway a scrape needs a free worker, so in an outage it fails.
      - alert: KeepAliveScrapeFailed
        expr: >-
          up == 0 and on (job, instance)
          (max_over_time(aka_age_seconds[1d]) or up{job="adaptive-keepalive"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: It is down, or no worker is free. akactl top needs none.

      - alert: KeepAliveGatewayFailing
        expr: >-
          increase(aka_gateway_restarts_total[15m]) > 0
          or aka_info{gateway="failed",vhost=""}
        labels:
          severity: warning
        annotations:
          summary: A gateway of {{ $labels.instance }} has died, or cannot start
          description: See the error log.

      - alert: KeepAliveClosingOften
        expr: >-
          sum without (vhost) (rate(aka_closed_announced_total[5m]))
          / sum without (vhost) (rate(aka_requests_total[5m])) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is giving up keep-alive to cope"
          description: >-
            Over a quarter of responses say Connection: close, so clients pay
            for new connections in the middle of pages. See akactl advise.

      - alert: KeepAliveWouldHelp
        expr: aka_advice{verdict="turn_on"} == 1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} only observes, and would gain from acting"
          description: >-
            Idle connections have kept newcomers waiting. Set
            AdaptiveKeepAlive On.

      # A scrape needs a worker too, so it may miss the shortage itself.
      - alert: KeepAliveAdvice
        expr: aka_advice{verdict!~"unknown|enough|coping|turn_on"} == 1
        for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.instance }} has had a shortage in the last day
            ({{ $labels.bottleneck }})
          description: The verdict is {{ $labels.verdict }}. See akactl advise.

      - alert: KeepAliveOverBudget
        expr: aka_memory_used_bytes > 1.1 * aka_memory_budget_bytes
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The children of {{ $labels.instance }} exceed their memory budget
          description: >-
            Running requests have grown beyond it. akactl top shows the largest.

      - alert: KeepAliveInactive
        expr: aka_active{vhost=""} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Adaptive keep-alive does nothing on {{ $labels.instance }}
          description: It is off, or could not start. akactl status says why.
