import socket
from pathlib import Path

from server import HERE, TOOLS, Server, running, wait_until

ROOT = TOOLS / "rsyslog"


def line(number: int) -> str:
    priority = 14 if number % 10 else 11
    return f'<{priority}>1 2024-01-0{1 + number % 2}T00:00:00.123456+00:00 web-1 shop - - - "café" order {number}\n'


def test_omelasticsearch_delivers_every_message(server: Server, tmp_path: Path) -> None:
    [modules] = ROOT.glob("usr/lib/*/rsyslog")
    log, port_file = tmp_path / "log", tmp_path / "port"
    command = [str(ROOT / "usr/sbin/rsyslogd"), "-n", "-iNONE", f"-M{modules}", f"-f{HERE / 'rsyslog.conf'}"]
    login, password = server.writer("syslog")
    variables = {"SERVER": server.url, "LOGIN": login, "PASSWORD": password, "PORT_FILE": str(port_file)}
    with running(command, log, variables | {"LD_LIBRARY_PATH": str(modules.parent)}) as process:
        wait_until(lambda: port_file.exists() and port_file.read_text(), process, log)
        with socket.create_connection(("127.0.0.1", int(port_file.read_text()))) as connection:
            connection.sendall("".join(map(line, range(100))).encode())
        wait_until(lambda: server.count("syslog*") >= 110, process, log)

    indices = ["syslog-2024-01-01", "syslog-2024-01-02", "syslogs-one-by-one"]
    assert [server.count(index) for index in indices] == [50, 50, 10]
    [hit] = server.call("GET", "/syslog-*/_search?q=message:30&sort=@timestamp")["hits"]["hits"]
    assert hit["sort"] == [1704067200123]
    assert hit["_source"].items() >= {"host": "web-1", "severity": "err", "message": '"café" order 30'}.items()
