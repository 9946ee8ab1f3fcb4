"""The agent: run launcher, loop, tool execution, limits, compaction, recovery and workspace instructions."""
