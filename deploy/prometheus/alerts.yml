# Alert rules for queen-supervisor. They expect its scrape job to be named queen-supervisor.
# `instance_id` changes with every master, so it is dropped: a restart must not start `for` again.
groups:
  - name: queen-supervisor
    rules:
      - alert: QueenSupervisorUnreachable
        expr: up{job="queen-supervisor"} == 0 or absent(up{job="queen-supervisor"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Cannot scrape {{ or $labels.instance \"any master\" }}"
          description: The master is down or frozen, or it refuses the scrape's token.

      - alert: QueenSupervisorNotLive
        expr: max without (instance_id) (queen_supervisor_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The master on {{ $labels.hostname }} is not live"
          description: It cannot write status.json, or is still shutting down. queen-ctl status says which.

      - alert: QueenPoolPaused
        expr: >
          max without (instance_id, queue) (
            queen_pool_paused + ignoring (supervisor, queue) group_left queen_supervisor_paused
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.supervisor }} has been paused for 30 minutes"
          description: queen-ctl continue starts its workers again.

      - alert: QueenQueueHasNoWorkers
        expr: max without (instance_id) (queen_workers_desired > 0 and queen_workers == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.supervisor }}/{{ $labels.queue }} needs workers and has none"
          description: queen-ctl explain says what keeps them from starting.

      - alert: QueenWorkersCrashing
        expr: max without (instance_id, state) (queen_restart_circuit_state{state=~"open|probe"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The workers of {{ $labels.supervisor }}/{{ $labels.queue }} keep crashing"
          description: The restart circuit is open. Their own output, in the master's log, says why.

      - alert: QueenJobsFailing
        expr: max without (instance_id, code) (queen_kind_trouble unless ignoring (code) queen_kind_braked)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.name \"The\" }} jobs of {{ $labels.supervisor }}/{{ $labels.queue }} do not succeed"
          description: queen-ctl jobs says whether they fail, hang or are only put back, and gives the last error.

      - alert: QueenQueueBraked
        expr: max without (instance_id) (queen_kind_braked)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.name \"The\" }} jobs of {{ $labels.supervisor }}/{{ $labels.queue }} are held back"
          description: They are kept until max_brake_seconds has passed. queen-ctl jobs gives the last error.

      - alert: QueenReleaseBlamed
        expr: max without (instance_id) (queen_supervisor_release_blamed) == 1
        labels: {severity: critical}
        annotations:
          summary: "Jobs that worked before the last deploy now fail on {{ $labels.hostname }}"
          description: queen-ctl status names them, and queen-ctl rollback goes back.

      - alert: QueenJobsDead
        expr: sum without (instance_id) (increase(queen_jobs_dead_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs of {{ $labels.supervisor }}/{{ $labels.queue }} have failed for good"
          description: queen-ctl jobs says which kinds, and queen-ctl retry runs them again.

      - alert: QueenQueueInTrouble
        expr: max without (instance_id) (queen_queue_trouble{code!~"jobs_.*|release_blamed|long_wait"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.supervisor }}/{{ $labels.queue }} reports {{ $labels.code }}"
          description: queen-ctl status says what is wrong.

      - alert: QueenQueueHeld
        expr: max without (instance_id) (queen_queue_held) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The application has held {{ $labels.supervisor }}/{{ $labels.queue }} for 30 minutes"
          description: php artisan up, or queue:resume, lets its workers take jobs again.

      - alert: QueenReleaseRefused
        expr: max without (instance_id) (queen_supervisor_release_refused) == 1
        labels: {severity: warning}
        annotations:
          summary: "The master on {{ $labels.hostname }} has refused a release"
          description: queen-ctl status says why, and whether the previous code still runs.

      - alert: QueenWorkersNotConsuming
        expr: max without (instance_id) (queen_workers_not_consuming) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.supervisor }}/{{ $labels.queue }} run but take no jobs"
          description: Check their broker URL, token and consumer group.

      - alert: QueenWorkersKilled
        expr: sum without (instance_id) (increase(queen_worker_forced_kills_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.supervisor }}/{{ $labels.queue }} had to be killed"
          description: They froze or outlasted shutdown_grace, and their jobs may run again.

      - alert: QueenJobsWaitTooLong
        expr: >
          max without (instance_id) (
            queen_queue_wait_seconds and ignoring (code) queen_queue_trouble{code="long_wait"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Jobs of {{ $labels.supervisor }}/{{ $labels.queue }} wait {{ $value | humanizeDuration }}"
          description: queen-ctl explain names the limit that holds the queue back.

      - alert: QueenDepthUnknown
        expr: >
          max without (instance_id) (
            queen_queue_depth_available == 0
            unless queen_pool_paused == 1
            unless ignoring (supervisor, queue) queen_supervisor_paused == 1
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The depth of {{ $labels.supervisor }}/{{ $labels.queue }} cannot be read"
          description: The queue keeps its size until the broker answers. queen-ctl status gives the error.

      # The master stays with the endpoint that answers, so a failed one reads 0 even once it is mended.
      - alert: QueenEndpointFailed
        expr: max without (instance_id) (queen_endpoint_up == 0 and changes(queen_endpoint_up[30m]) > 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Endpoint {{ $labels.endpoint }} of connection {{ $labels.connection }} has failed"
          description: Endpoints are numbered from 1, in the order of the connection's urls.
