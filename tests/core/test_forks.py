import os
import subprocess
import sys

_STARTS_CHILDREN_WHILE_CONNECTED = """
from concurrent.futures import ThreadPoolExecutor
from muse_jobs.cli import app
from muse_jobs.cli.processes import child
import grpc

def command(prog_name):
    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    grpc.channel_ready_future(channel := grpc.insecure_channel(f"127.0.0.1:{port}")).result()
    codes = set()
    for _ in range(200):
        with child(["true"]) as process:
            codes.add(process.wait())
    print(codes, flush=True)
    channel.close()
    server.stop(None)

app.build_app = lambda: command
app.main()
"""


def test_a_command_with_an_open_channel_can_start_children():
    """With gRPC's own default, a few in a hundred are aborted."""
    users = {name: value for name, value in os.environ.items() if "GRPC_ENABLE_FORK" not in name}
    command = [sys.executable, "-c", _STARTS_CHILDREN_WHILE_CONNECTED]
    result = subprocess.run(command, env=users, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("{0}\n", "")
