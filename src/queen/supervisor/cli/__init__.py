"""queen-ctl. Probes run it every few seconds, so each command imports only what it uses."""
