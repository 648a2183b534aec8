"""hutch's benchmarks. docs/benchmarks.md gives the method and the figures."""
