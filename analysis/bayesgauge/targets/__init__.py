"""What is integrated and sampled: one density protocol, and an adapter for each front end."""
