"""hutch's benchmarks. docs/benchmarks.md and docs/performance.md give methods and figures."""
