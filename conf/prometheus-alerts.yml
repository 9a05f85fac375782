# Example alerts. Name this file under rule_files in prometheus.yml.
groups:
  - name: adaptive-keepalive
    rules:
      - alert: KeepAliveWorkersExhausted
        expr: aka_queue_delay_seconds >= 1 and aka_workers_idle == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: New connections to {{ $labels.instance }} wait over a second
          description: >-
            No idle connection is left to close. Raise MaxRequestWorkers, or
            find what makes responses slow.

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
            for new connections in the middle of pages. The server needs more
            workers.

      - alert: KeepAliveWouldHelp
        expr: >-
          avg_over_time(aka_workers_short[15m]) > 0.5
          and avg_over_time(aka_workers_idle[15m]) > aka_workers / 2
          and on (job, instance) aka_info{vhost="", mode="observe"}
        labels:
          severity: info
        annotations:
          summary: Idle connections keep newcomers to {{ $labels.instance }} waiting
          description: >-
            The server only observes, and over half of its workers are held by
            idle connections while others queue. Set AdaptiveKeepAlive On.

      - alert: KeepAliveInactive
        expr: aka_active{vhost=""} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Adaptive keep-alive does nothing on {{ $labels.instance }}
          description: It is off, or could not start. akactl status says why.
