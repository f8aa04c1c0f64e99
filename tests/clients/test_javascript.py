import os
import subprocess

from server import HERE, PATIENCE_SECONDS, Server


def test_the_javascript_client(server: Server) -> None:
    variables = os.environ | {"SHARDFOLD_URL": server.url_with_login}
    command = ["node", str(HERE / "opensearch.test.mjs")]
    subprocess.run(command, env=variables, check=True, timeout=PATIENCE_SECONDS)
    assert server.count("javascript-events") == 500
