"""Starts Workbench, and prints the monotonic time at which it paints the first typed character."""

from benchmarks.programs.launcher import launch_application

if __name__ == "__main__":
    launch_application("benchmarks.programs.typing_simulator:TypingSimulator")
