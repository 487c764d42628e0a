# promtool test rules alerts_test.yml
# Each alert meets a series that must fire it and a near miss that must not. Samples are a minute apart.
rule_files: [alerts.yml]
tests:
  - name: a failing scrape
    interval: 1m
    input_series:
      - {series: 'up{job="queen-supervisor", instance="a"}', values: 1 0x5}
      - {series: 'up{job="queen-supervisor", instance="b"}', values: 1x6}
      - {series: 'up{job="other", instance="c"}', values: 0x6}
    alert_rule_test:
      - {alertname: QueenSupervisorUnreachable, eval_time: 2m, exp_alerts: []}
      - alertname: QueenSupervisorUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: queen-supervisor, instance: a}
            exp_annotations:
              summary: Cannot scrape a
              description: The master is down or frozen, or it refuses the scrape's token.

  - name: no target at all
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x6}
    alert_rule_test:
      - {alertname: QueenSupervisorUnreachable, eval_time: 1m, exp_alerts: []}
      - alertname: QueenSupervisorUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: queen-supervisor}
            exp_annotations:
              summary: Cannot scrape any master
              description: The master is down or frozen, or it refuses the scrape's token.

  - name: a master that is not live, across a restart
    interval: 1m
    input_series:
      - {series: 'queen_supervisor_up{instance_id="1", hostname="a"}', values: 0x2 stale}
      - {series: 'queen_supervisor_up{instance_id="2", hostname="a"}', values: _ _ _ 0x5}
      - {series: 'queen_supervisor_up{instance_id="3", hostname="b"}', values: 1x8}
    alert_rule_test:
      - {alertname: QueenSupervisorNotLive, eval_time: 4m, exp_alerts: []}
      - alertname: QueenSupervisorNotLive
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, hostname: a}
            exp_annotations:
              summary: The master on a is not live
              description: It cannot write status.json, or is still shutting down. queen-ctl status says which.

  - name: a paused pool
    interval: 1m
    input_series:
      - {series: 'queen_supervisor_paused{instance_id="1"}', values: 0x30}
      - {series: 'queen_pool_paused{instance_id="1", supervisor="shop", queue="a"}', values: 1x30}
      - {series: 'queen_pool_paused{instance_id="1", supervisor="shop", queue="b"}', values: 1x30}
      - {series: 'queen_pool_paused{instance_id="1", supervisor="mail", queue="c"}', values: 0x30}
    alert_rule_test:
      - {alertname: QueenPoolPaused, eval_time: 29m, exp_alerts: []}
      - alertname: QueenPoolPaused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop}
            exp_annotations:
              summary: Pool shop has been paused for 30 minutes
              description: queen-ctl continue starts its workers again.

  - name: a paused master
    interval: 1m
    input_series:
      - {series: 'queen_supervisor_paused{instance_id="1"}', values: 1x30}
      - {series: 'queen_pool_paused{instance_id="1", supervisor="shop", queue="a"}', values: 0x30}
    alert_rule_test:
      - {alertname: QueenPoolPaused, eval_time: 29m, exp_alerts: []}
      - alertname: QueenPoolPaused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop}
            exp_annotations:
              summary: Pool shop has been paused for 30 minutes
              description: queen-ctl continue starts its workers again.

  - name: no workers, where some are wanted
    interval: 1m
    input_series:
      - {series: 'queen_workers{instance_id="1", supervisor="shop", queue="a"}', values: 0x5}
      - {series: 'queen_workers_desired{instance_id="1", supervisor="shop", queue="a"}', values: 2x5}
      - {series: 'queen_workers{instance_id="1", supervisor="shop", queue="b"}', values: 0x5}
      - {series: 'queen_workers_desired{instance_id="1", supervisor="shop", queue="b"}', values: 0x5}
      - {series: 'queen_workers{instance_id="1", supervisor="shop", queue="c"}', values: 1x5}
      - {series: 'queen_workers_desired{instance_id="1", supervisor="shop", queue="c"}', values: 2x5}
    alert_rule_test:
      - {alertname: QueenQueueHasNoWorkers, eval_time: 1m, exp_alerts: []}
      - alertname: QueenQueueHasNoWorkers
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, supervisor: shop, queue: a}
            exp_annotations:
              summary: shop/a needs workers and has none
              description: queen-ctl explain says what keeps them from starting.

  - name: a circuit that goes between open and probe
    interval: 1m
    input_series:
      - {series: 'queen_restart_circuit_state{instance_id="1", supervisor="shop", queue="a", state="open"}', values: 1 0 1}
      - {series: 'queen_restart_circuit_state{instance_id="1", supervisor="shop", queue="a", state="probe"}', values: 0 1 0}
      - {series: 'queen_restart_circuit_state{instance_id="1", supervisor="shop", queue="b", state="backoff"}', values: 1 1 1}
      - {series: 'queen_restart_circuit_state{instance_id="1", supervisor="shop", queue="b", state="open"}', values: 0 0 0}
    alert_rule_test:
      - {alertname: QueenWorkersCrashing, eval_time: 1m, exp_alerts: []}
      - alertname: QueenWorkersCrashing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, supervisor: shop, queue: a}
            exp_annotations:
              summary: The workers of shop/a keep crashing
              description: The restart circuit is open. Their own output, in the master's log, says why.

  - name: workers that take no jobs
    interval: 1m
    input_series:
      - {series: 'queen_workers_not_consuming{instance_id="1", supervisor="shop", queue="a"}', values: 1x3}
      - {series: 'queen_workers_not_consuming{instance_id="1", supervisor="shop", queue="b"}', values: 0x3}
    alert_rule_test:
      - {alertname: QueenWorkersNotConsuming, eval_time: 1m, exp_alerts: []}
      - alertname: QueenWorkersNotConsuming
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop, queue: a}
            exp_annotations:
              summary: Workers of shop/a run but take no jobs
              description: Check their broker URL, token and consumer group.

  - name: a recent forced kill
    interval: 1m
    input_series:
      - {series: 'queen_worker_forced_kills_total{instance_id="1", supervisor="shop", queue="a"}', values: 0 0 1x20}
      - {series: 'queen_worker_forced_kills_total{instance_id="1", supervisor="shop", queue="b"}', values: 7x22}
    alert_rule_test:
      - {alertname: QueenWorkersKilled, eval_time: 20m, exp_alerts: []}
      - alertname: QueenWorkersKilled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop, queue: a}
            exp_annotations:
              summary: Workers of shop/a had to be killed
              description: They froze or outlasted shutdown_grace, and their jobs may run again.

  - name: a long wait that lasts
    interval: 1m
    input_series:
      - {series: 'queen_queue_wait_seconds{instance_id="1", supervisor="shop", queue="a"}', values: 600x10}
      - {series: 'queen_queue_trouble{instance_id="1", supervisor="shop", queue="a", code="long_wait"}', values: 1x10}
      - {series: 'queen_queue_wait_seconds{instance_id="1", supervisor="shop", queue="b"}', values: 600x3 10x6}
      - {series: 'queen_queue_trouble{instance_id="1", supervisor="shop", queue="b", code="long_wait"}', values: 1x3 stale}
      # It waits on purpose, as under a pause.
      - {series: 'queen_queue_wait_seconds{instance_id="1", supervisor="shop", queue="c"}', values: 600x10}
    alert_rule_test:
      - {alertname: QueenQueueInTrouble, eval_time: 3m, exp_alerts: []}
      - {alertname: QueenJobsWaitTooLong, eval_time: 4m, exp_alerts: []}
      - alertname: QueenJobsWaitTooLong
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop, queue: a}
            exp_annotations:
              summary: Jobs of shop/a wait 10m 0s
              description: queen-ctl explain names the limit that holds the queue back.

  - name: an unknown depth, which a pause excuses
    interval: 1m
    input_series:
      - {series: 'queen_queue_depth_available{instance_id="1", supervisor="shop", queue="a"}', values: 0x5}
      - {series: 'queen_queue_depth_available{instance_id="1", supervisor="shop", queue="b"}', values: 1x5}
      - {series: 'queen_queue_depth_available{instance_id="1", supervisor="mail", queue="c"}', values: 0x5}
      - {series: 'queen_pool_paused{instance_id="1", supervisor="mail", queue="c"}', values: 1x5}
      - {series: 'queen_queue_depth_available{instance_id="2", supervisor="shop", queue="d"}', values: 0x5}
      - {series: 'queen_supervisor_paused{instance_id="2"}', values: 1x5}
    alert_rule_test:
      - {alertname: QueenDepthUnknown, eval_time: 4m, exp_alerts: []}
      - alertname: QueenDepthUnknown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, supervisor: shop, queue: a}
            exp_annotations:
              summary: The depth of shop/a cannot be read
              description: The queue keeps its size until the broker answers. queen-ctl status gives the error.

  - name: one endpoint of two
    interval: 1m
    input_series:
      - {series: 'queen_endpoint_up{instance_id="1", connection="queen", endpoint="1"}', values: 1 0x40}
      - {series: 'queen_endpoint_up{instance_id="1", connection="queen", endpoint="2"}', values: 0 1x40}
    alert_rule_test:
      - {alertname: QueenEndpointFailed, eval_time: 40m, exp_alerts: []}
      - alertname: QueenEndpointFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, connection: queen, endpoint: "1"}
            exp_annotations:
              summary: Endpoint 1 of connection queen has failed
              description: Endpoints are numbered from 1, in the order of the connection's urls.

  - name: failing jobs, with the brake and without, and another trouble
    interval: 1m
    input_series:
      - {series: 'queen_queue_trouble{instance_id="1", supervisor="shop", queue="a", code="jobs_failing"}', values: 1x5}
      - {series: 'queen_kind_trouble{instance_id="1", supervisor="shop", queue="a", name="Sync", code="put_back"}', values: 1x5}
      - {series: 'queen_kind_trouble{instance_id="1", supervisor="shop", queue="a", name="Mail", code="failing"}', values: 1x5}
      - {series: 'queen_kind_braked{instance_id="1", supervisor="shop", queue="a", name="Mail"}', values: 1x5}
      - {series: 'queen_kind_trouble{instance_id="1", supervisor="shop", queue="b", code="failing"}', values: 1x5}
      - {series: 'queen_queue_trouble{instance_id="1", supervisor="shop", queue="c", code="job_outlives_lease"}', values: 1x5}
      - {series: 'queen_supervisor_release_blamed{instance_id="1", hostname="web"}', values: 0 1x4}
    alert_rule_test:
      - {alertname: QueenJobsFailing, eval_time: 1m, exp_alerts: []}
      - alertname: QueenJobsFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop, queue: a, name: Sync}
            exp_annotations:
              summary: Sync jobs of shop/a do not succeed
              description: &which queen-ctl jobs says whether they fail, hang or are only put back, and gives the last error.
          - exp_labels: {severity: warning, supervisor: shop, queue: b}
            exp_annotations: {summary: The jobs of shop/b do not succeed, description: *which}
      - {alertname: QueenQueueBraked, eval_time: 1m, exp_alerts: []}
      - alertname: QueenQueueBraked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, supervisor: shop, queue: a, name: Mail}
            exp_annotations:
              summary: Mail jobs of shop/a are held back
              description: They are kept until max_brake_seconds has passed. queen-ctl jobs gives the last error.
      - {alertname: QueenReleaseBlamed, eval_time: 0m, exp_alerts: []}
      - alertname: QueenReleaseBlamed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, hostname: web}
            exp_annotations:
              summary: Jobs that worked before the last deploy now fail on web
              description: queen-ctl status names them, and queen-ctl rollback goes back.
      - {alertname: QueenQueueInTrouble, eval_time: 1m, exp_alerts: []}
      - alertname: QueenQueueInTrouble
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop, queue: c, code: job_outlives_lease}
            exp_annotations:
              summary: shop/c reports job_outlives_lease
              description: queen-ctl status says what is wrong.

  - name: a job that has just failed for good
    interval: 1m
    input_series:
      - {series: 'queen_jobs_dead_total{instance_id="1", supervisor="shop", queue="a"}', values: 0 0 1x20}
      - {series: 'queen_jobs_dead_total{instance_id="1", supervisor="shop", queue="b"}', values: 7x22}
    alert_rule_test:
      - {alertname: QueenJobsDead, eval_time: 20m, exp_alerts: []}
      - alertname: QueenJobsDead
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop, queue: a}
            exp_annotations:
              summary: Jobs of shop/a have failed for good
              description: queen-ctl jobs says which kinds, and queen-ctl retry runs them again.

  - name: a queue that is held
    interval: 1m
    input_series:
      - {series: 'queen_queue_held{instance_id="1", supervisor="shop", queue="a"}', values: 0x30}
      - {series: 'queen_queue_held{instance_id="1", supervisor="shop", queue="b"}', values: 1x30}
    alert_rule_test:
      - {alertname: QueenQueueHeld, eval_time: 29m, exp_alerts: []}
      - alertname: QueenQueueHeld
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, supervisor: shop, queue: b}
            exp_annotations:
              summary: The application has held shop/b for 30 minutes
              description: php artisan up, or queue:resume, lets its workers take jobs again.

  - name: a refused release
    interval: 1m
    input_series:
      - {series: 'queen_supervisor_release_refused{instance_id="1", hostname="a"}', values: 0 1}
      - {series: 'queen_supervisor_release_refused{instance_id="2", hostname="b"}', values: 0 0}
    alert_rule_test:
      - {alertname: QueenReleaseRefused, eval_time: 0m, exp_alerts: []}
      - alertname: QueenReleaseRefused
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, hostname: a}
            exp_annotations:
              summary: The master on a has refused a release
              description: queen-ctl status says why, and whether the previous code still runs.
