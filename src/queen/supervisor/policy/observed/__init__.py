"""What is known of queues and workers, and when to ask the broker again."""
