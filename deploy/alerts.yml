# Prometheus alert rules, for a scrape job named "clearsum". The thresholds are starting points.
groups:
  - name: clearsum-service
    rules:
      - alert: ClearsumDown
        expr: up{job="clearsum"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: ClearsumNotReady
        # A worker is dead or frozen, lacks a model, or cannot reach the log. It needs no traffic.
        expr: clearsum_ready_workers < clearsum_workers
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A worker of {{ $labels.instance }} is not ready; its log says why"}
      - alert: ClearsumLogLostRecords
        # It stays for a day, since the loss does not mend. The second half sees a loss that came
        # before the server's first scrape.
        expr: >
          increase(clearsum_log_lost_records_total[1d]) > 0
          or (clearsum_log_lost_records_total > 0 unless clearsum_log_lost_records_total offset 1d)
        labels: {severity: critical}
        annotations: {summary: "Answered decisions of {{ $labels.instance }} vanished; run clearsum audit verify"}
      - alert: ClearsumLogFailing
        # While the log is down, callers get 503 and no decision.
        expr: increase(clearsum_log_records_total{outcome="failed"}[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write the decision log"}
      - alert: ClearsumServerErrors
        expr: >
          sum by (instance) (rate(clearsum_requests_total{status=~"5.."}[5m]))
          / sum by (instance) (rate(clearsum_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over 1% of requests to {{ $labels.instance }} fail"}
      - alert: ClearsumOverloaded
        expr: sum by (instance) (rate(clearsum_requests_total{status="429"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is turning requests away"}
      - alert: ClearsumSlow
        expr: >
          histogram_quantile(0.99, sum by (instance, le)
          (rate(clearsum_request_duration_seconds_bucket{route="/predict"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of predictions on {{ $labels.instance }} take 250 ms"}
      - alert: ClearsumModelRefused
        expr: clearsum_refused_models > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused a model file; its log says why"}
      - alert: ClearsumWorkersDisagree
        # For a second or two during a swap, they do.
        expr: count by (instance, model) (clearsum_model_info) > 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The workers of {{ $labels.instance }} serve several versions of {{ $labels.model }}"}
      - alert: ClearsumShadowIncomplete
        # No caller is affected, but the challenger is being judged on a part of the traffic.
        expr: >
          sum by (instance, outcome) (increase(clearsum_shadow_records_total{outcome!="scored"}[1h]))
          / on (instance) group_left () sum by (instance) (increase(clearsum_shadow_records_total[1h])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the shadow's records on {{ $labels.instance }} count as {{ $labels.outcome }}"}
  - name: clearsum-data
    rules:
      - alert: ClearsumDrift
        # The server gives no PSI until its window holds 500 rows.
        expr: max by (model, of, name) (clearsum_drift_psi - clearsum_drift_chance) >= 0.25
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }}: large drift in the {{ $labels.of }} {{ $labels.name }}"}
      - alert: ClearsumUnusualValues
        # Missing values are left to the drift alert, which knows their rate in training.
        expr: >
          sum by (model, feature, kind) (increase(clearsum_flags_total{kind=~"unseen|out_of_range"}[1h]))
          / on (model) group_left () (sum by (model) (increase(clearsum_predictions_total[1h])) >= 500) > 0.05
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }}: over 5% of {{ $labels.feature }} is {{ $labels.kind }}"}
