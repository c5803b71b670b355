"""The program that a local Ray starts for each worker, which asks the fork server for the worker.

Its arguments are the server's socket, and then Ray's own program with its arguments. It lasts as
long as the worker does. It runs without `site`, so it imports nothing of ours.
"""

import marshal
import os
import socket
import sys


def ask_for_fork(address: str, command: list[str]) -> bool:
    """Return False if the server is gone, and otherwise True once its fork has ended."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
            socket.send_fds(server, [b"."], [1, 2])
            server.sendall(marshal.dumps((command, dict(os.environ), os.getcwd(), os.getpid())))
            return bool(server.makefile("rb").read())
        except OSError:
            return False


if __name__ == "__main__" and not ask_for_fork(sys.argv[1], sys.argv[2:]):
    os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
