import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

from sample import COUNT, MAPPINGS, event
from server import HERE, PASSWORD, PATIENCE_SECONDS, TOOLS, USER, Server


def test_opensearch_benchmark_runs_a_workload(server: Server, tmp_path: Path) -> None:
    workload, results = shutil.copytree(HERE / "workload", tmp_path / "events"), tmp_path / "results.csv"
    (workload / "index.json").write_text(json.dumps({"settings": {"number_of_shards": 2}, "mappings": MAPPINGS}))
    # Test mode, which only shortens the pauses between tasks here, reads the file of this name.
    (workload / "events-1k.json").write_text("".join(json.dumps(event(number)) + "\n" for number in range(COUNT)))
    command = [
        str(TOOLS / "benchmark/bin/opensearch-benchmark"),
        *("run", "--pipeline=benchmark-only", "--offline", "--test-mode", "--on-error=abort", "--enable-assertions"),
        f"--workload-path={workload}",
        f"--target-hosts=127.0.0.1:{server.port}",
        f"--client-options=basic_auth_user:'{USER}',basic_auth_password:'{PASSWORD}'",
        *("--results-format=csv", f"--results-file={results}"),
    ]
    subprocess.run(command, env=os.environ | {"BENCHMARK_HOME": str(tmp_path)}, check=True, timeout=PATIENCE_SECONDS)

    rows = csv.DictReader(results.read_text().splitlines())
    error_rates = {row["Task"]: float(row["Value"]) for row in rows if row["Metric"] == "error rate"}
    assert error_rates == {"load": 0, "merged": 0, "hours": 0, "scroll": 0}
    assert server.count("benchmark-events") == COUNT
