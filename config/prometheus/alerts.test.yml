# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: each fault fires its own alert, but not immediately
    interval: 1m
    input_series:
      - {series: 'up{job="seckill"}', values: '0x10'}
      - {series: 'seckill_ready', values: '0x10'}
      - {series: 'seckill_partitions_leaderless', values: '5x10'}
      - {series: 'seckill_answers_total{outcome="overloaded"}', values: '0+600x10'}
      - {series: 'seckill_projection_lag_seconds', values: '100+60x10'}
      - {series: 'seckill_outbox_lag_seconds', values: '200+60x10'}
      - {series: 'seckill_dead_letters', values: '1x10'}
      - {series: 'seckill_outbox_dead_letters', values: '1x10'}
      - {series: 'seckill_clock_step_seconds', values: '0 -90x10'}
      - {series: 'seckill_clock_items_ahead', values: '2x10'}
      - {series: 'seckill_projection_disk_low', values: '1x10'}
      - {series: 'seckill_outbox_disabled', values: '1x10'}
      - {series: 'seckill_outbox_store_failures_total', values: '0+10x10'}
      - {series: 'seckill_drift_units', values: '2x10'}
      - {series: 'seckill_refunds_due{tenant="acme"}', values: '3x90'}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"}) or vector(0)
        eval_time: 0m
        exp_samples: [{labels: '{}', value: 0}]
      - expr: count(ALERTS{alertname="SeckillDown", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillLogUnavailable", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillLeaderlessPartition", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillOverloaded", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillProjectionLag", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillWebhookLag", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillDeadRows", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillDeadEvents", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillClockStep", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillClockBehindLog", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillDiskLow", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillWebhookDisabled", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillOutboxStoreFailing", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillDrift", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count(ALERTS{alertname="SeckillRefundsDue", alertstate="firing"})
        eval_time: 70m
        exp_samples: [{labels: '{}', value: 1}]

  - name: overloaded results in batches count together with overloaded responses
    interval: 1m
    input_series:
      - {series: 'seckill_batch_results_total{instance="a", kind="orders", outcome="overloaded"}', values: '0+600x10'}
      - {series: 'seckill_batch_results_total{instance="b", kind="orders", outcome="overloaded"}', values: '0+45x10'}
      - {series: 'seckill_answers_total{instance="b", route="GET /v1/sales", outcome="overloaded"}', values: '0+45x10'}
      - {series: 'seckill_batch_results_total{instance="c", kind="orders", outcome="sold_out"}', values: '0+600x10'}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="SeckillOverloaded", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{instance="a"}', value: 1}, {labels: '{instance="b"}', value: 1}]

  - name: a failover and a short lag fire no alert
    interval: 10s
    input_series:
      - {series: 'up{job="seckill"}', values: '1x60'}
      - {series: seckill_ready, values: '1x60'}
      - {series: seckill_partitions_leaderless, values: '0x5 5 0x54'}
      - {series: seckill_projection_lag_seconds, values: '0+10x5 0x55'}
      - {series: 'seckill_answers_total{outcome="sold_out"}', values: '0+9000x60'}
    promql_expr_test:
      - expr: count(count_over_time(ALERTS{alertstate="firing"}[10m])) or vector(0)
        eval_time: 10m
        exp_samples: [{labels: '{}', value: 0}]
