"""A monitor's metrics, in a file."""

import json
from pathlib import Path


class Metrics:
    """Has a monitor that has yet to start write its metrics to a file."""

    def __init__(self, monitor):
        self.monitor = monitor
        self.path = Path(monitor.directory, "metrics")
        monitor.put("/metrics", {"metrics_path": self.path})

    @property
    def lines(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    def flush(self):
        """Returns the line that this writes."""
        self.monitor.put("/actions", {"action_type": "FlushMetrics"})
        return self.lines[-1]

    def total(self, group, key):
        """What a counter has come to since the start."""
        self.flush()
        return sum(line[group][key] for line in self.lines)
