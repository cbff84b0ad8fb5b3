groups:
  - name: seckill
    rules:
      - alert: SeckillDown
        expr: up{job="seckill"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A node does not respond to scrapes.
          runbook: |
            Read its last diagnostics: a server that exits on a fatal error logs the cause.
            In a cluster the other nodes take over its partitions. A single node sells nothing until it restarts.

      - alert: SeckillLogUnavailable
        expr: seckill_ready == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: A node cannot reach the log.
          runbook: |
            Buyers get 503 and nothing is lost. Check the brokers, and the network between them and this node.
            Selling resumes automatically. A node that has just started may still be replaying.

      - alert: SeckillLeaderlessPartition
        expr: seckill_partitions_leaderless > 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: A node has no reachable leader for some partitions.
          runbook: |
            Their sales return 503 on that node. Compare GET /v1/cluster on each node.
            A node that is `unreachable` has a wrong --advertise, a different admin key, or a network fault.
            If all nodes agree, look for a broker that is down, or wait for a long replay to finish.

      - alert: SeckillOverloaded
        expr: |
          sum by (instance) (
            rate(seckill_answers_total{outcome="overloaded"}[1m])
            or rate(seckill_batch_results_total{outcome="overloaded"}[1m])
          ) > 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Requests are being rejected because of overload.
          runbook: |
            Nothing is lost, and payments have separate queue capacity. If seckill_commit_seconds is high, the log is slow.
            Otherwise the node is out of CPU: add nodes, or put a waiting room in front with a gated sale.

      - alert: SeckillProjectionLag
        expr: seckill_projection_lag_seconds > 60
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: SQL is behind the log.
          runbook: |
            Selling continues, but lists and reports are stale. If seckill_projection_up is 0, the diagnostics give the cause.
            After a traffic peak the projector catches up automatically, at the database's write rate.

      - alert: SeckillWebhookLag
        expr: seckill_outbox_lag_seconds > 120
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: A destination is not accepting its events.
          runbook: |
            Nothing is lost: events are retried until they are accepted. The diagnostics give the last response.
            Check the receiver, its URL, and that it has the same secret.

      - alert: SeckillDeadRows
        expr: max(seckill_dead_letters) > 0
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: The database has rejected rows.
          runbook: |
            The orders are valid, but are missing from reports. The console's Dead letters page shows the error.
            Remove the cause, then run `seckill project --retry-dead-letters`.

      - alert: SeckillDeadEvents
        expr: max(seckill_outbox_dead_letters) > 0
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: A webhook has repeatedly rejected events.
          runbook: |
            The shop has not processed them. The console's Dead letters page shows each event and its response.
            Fix the receiver, then run `seckill project --retry-dead-letters`.

      - alert: SeckillDrift
        expr: seckill_drift_units > 0
        for: 3m
        labels: {severity: ticket}
        annotations:
          summary: SQL differs from the live sales.
          runbook: |
            Selling is not affected, because no decision reads SQL. `seckill audit` names the rows.
            `seckill project --rebuild` repairs them. Then find out who writes to those tables.

      - alert: SeckillRefundsDue
        expr: max by (tenant) (seckill_refunds_due) > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Payments are waiting to be refunded.
          runbook: |
            The console lists them under Refunds due. Refund each at the payment provider, then settle it.
            If most are `expired`, hold_seconds is shorter than your checkout.

      - alert: SeckillClockStep
        expr: seckill_clock_step_seconds != 0
        labels: {severity: page}
        annotations:
          summary: The system clock has stepped, and the node is ignoring it.
          runbook: |
            Selling continues on the monotonic clock. Correct the system clock before you restart the node.
            If the new time is the correct one, call POST /v1/clock/reset on this node.

      - alert: SeckillClockBehindLog
        expr: seckill_clock_items_ahead > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Sales or draws have events with future timestamps.
          runbook: |
            Their time does not advance, so holds do not expire and sale windows are wrong. Check the system clock.
            Once it is correct, call POST /v1/clock/reset on this node.

      - alert: SeckillDiskLow
        expr: seckill_projection_disk_low == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The disk is nearly full, and the projector is paused.
          runbook: |
            Selling continues until the log fills the disk, and lists are stale. Free space or grow the disk.
            orders.sqlite can be deleted and rebuilt; log.sqlite cannot.

      - alert: SeckillWebhookDisabled
        expr: seckill_outbox_disabled == 1
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: A webhook has responded with 410 Gone.
          runbook: |
            Its events stay in the log. Correct its URL or remove it, and restart the node.

      - alert: SeckillOutboxStoreFailing
        expr: rate(seckill_outbox_store_failures_total[2m]) > 0
        for: 3m
        labels: {severity: ticket}
        annotations:
          summary: Webhook checkpoints cannot be read or saved.
          runbook: |
            Events wait, or are resent after a restart. The diagnostics give the cause.
            On Kafka, check the topic TOPIC.outbox and the account's ACLs on it.
