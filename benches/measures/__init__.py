"""What runs inside a worker. Each takes a contender's `prepare` and the job."""
