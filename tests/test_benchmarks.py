import subprocess
import sys

from tests.helpers import ROOT


def test_the_time_limit_stops_a_benchmark_and_names_what_is_left(tmp_path):
    command = [sys.executable, "-m", "tools.benchmarks", "study", "learning", "--minutes", "0.01", "--work", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 1
    assert result.stderr.endswith("left to run by name: study learning\n")
