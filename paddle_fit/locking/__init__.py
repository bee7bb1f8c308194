"""Making a lock from a resolution, and what an earlier lock asks of the next."""
