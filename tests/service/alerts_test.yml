# For `promtool test rules`. The instance "bad" has every fault, and "good" has none.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="clearsum", instance="bad"}', values: 0x60}
      - {series: 'up{job="clearsum", instance="good"}', values: 1x60}
      - {series: 'clearsum_log_records_total{outcome="failed", instance="bad"}', values: 0+1x60}
      - {series: 'clearsum_log_records_total{outcome="written", instance="good"}', values: 0+1x60}
      - {series: 'clearsum_requests_total{status="503", instance="bad"}', values: 0+1x60}
      - {series: 'clearsum_requests_total{status="429", instance="bad"}', values: 0+1x60}
      - {series: 'clearsum_requests_total{status="200", instance="good"}', values: 0+999x60}
      - {series: 'clearsum_requests_total{status="500", instance="good"}', values: 0+1x60}
      - {series: 'clearsum_request_duration_seconds_bucket{route="/predict", le="1.0", instance="bad"}', values: 0+1x60}
      - {series: 'clearsum_request_duration_seconds_bucket{route="/predict", le="+Inf", instance="bad"}', values: 0+1x60}
      - {series: 'clearsum_request_duration_seconds_bucket{route="/predict", le="0.1", instance="good"}', values: 0+1x60}
      - {series: 'clearsum_request_duration_seconds_bucket{route="/predict", le="+Inf", instance="good"}', values: 0+1x60}
      - {series: 'clearsum_workers{instance="bad"}', values: 2x60}
      - {series: 'clearsum_workers{instance="good"}', values: 2x60}
      - {series: 'clearsum_ready_workers{instance="bad"}', values: 1x60}
      - {series: 'clearsum_ready_workers{instance="good"}', values: 2x30 1 2x28}
      - {series: 'clearsum_log_lost_records_total{instance="bad"}', values: 0x10 7x49}
      - {series: 'clearsum_log_lost_records_total{instance="good"}', values: 0x60}
      - {series: 'clearsum_model_info{instance="bad", model="loans", id="1"}', values: 1x60}
      - {series: 'clearsum_model_info{instance="bad", model="loans", id="2"}', values: 1x60}
      - {series: 'clearsum_model_info{instance="good", model="loans", id="1"}', values: 1x60}
      - {series: 'clearsum_model_info{instance="good", model="loans", id="2"}', values: _x30 1 stale}
      - {series: 'clearsum_model_info{instance="good", model="claims", id="3"}', values: 1x60}
      - {series: 'clearsum_refused_models{instance="bad"}', values: 1x60}
      - {series: 'clearsum_refused_models{instance="good"}', values: 0x60}
      - {series: 'clearsum_shadow_records_total{outcome="scored", instance="bad"}', values: 0+9x60}
      - {series: 'clearsum_shadow_records_total{outcome="shed", instance="bad"}', values: 0+1x60}
      - {series: 'clearsum_shadow_records_total{outcome="scored", instance="good"}', values: 0+99x60}
      - {series: 'clearsum_shadow_records_total{outcome="failed", instance="good"}', values: 0+1x60}
      - {series: 'clearsum_drift_psi{model="bad", of="feature", name="age"}', values: 0.3x60}
      - {series: 'clearsum_drift_psi{model="good", of="feature", name="age"}', values: 0.4x60}
      - {series: 'clearsum_drift_chance{model="bad", of="feature", name="age"}', values: 0x60}
      - {series: 'clearsum_drift_chance{model="good", of="feature", name="age"}', values: 0.2x60}
      - {series: 'clearsum_predictions_total{model="bad"}', values: 0+10x60}
      - {series: 'clearsum_predictions_total{model="good"}', values: 0+1x60}
      - {series: 'clearsum_flags_total{model="bad", feature="age", kind="unseen"}', values: 0+1x60}
      - {series: 'clearsum_flags_total{model="good", feature="age", kind="unseen"}', values: 0+1x60}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing", instance="bad"} or ALERTS{alertstate="firing", model="bad"})
        eval_time: 60m
        exp_samples: [{value: 12}]
      - expr: ALERTS{instance="good"} or ALERTS{model="good"}
        eval_time: 60m
        exp_samples: []
  # A loss that came before the first scrape fires too, and ends after a day.
  - interval: 5m
    input_series:
      - {series: 'clearsum_log_lost_records_total{instance="early"}', values: 7x300}
    promql_expr_test:
      - expr: count(ALERTS{alertname="ClearsumLogLostRecords", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{value: 1}]
      - expr: ALERTS
        eval_time: 25h
        exp_samples: []
