"""What a metric is made of. The engine knows metrics through these classes alone."""
