"""Execute a run without pytest: read its inputs, schedule tasks on workers, record the results."""
