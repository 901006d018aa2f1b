"""A fake of Android's `emulator` program.

It forwards the emulator's adb port to a virtual device and registers with the adb server.
"""

import argparse
import os
import socket
import sys
import threading
from pathlib import Path


def forward_bytes(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)


def main():
    parser = argparse.ArgumentParser()
    for name in ("device", "pid_file", "-avd", "-port"):
        parser.add_argument(name)
    args, _ = parser.parse_known_args()
    if args.avd == "Missing":
        sys.exit("ERROR   | Unknown AVD name [Missing], use -list-avds to see valid list.")
    Path(args.pid_file).write_text(str(os.getpid()))
    adb_port = int(args.port) + 1
    listener = socket.create_server(("127.0.0.1", adb_port))
    server = socket.create_connection(("127.0.0.1", int(os.environ["ANDROID_ADB_SERVER_PORT"])))
    request = f"host:emulator:{adb_port}"
    server.sendall(f"{len(request):04x}{request}".encode())
    while True:
        adb, _ = listener.accept()
        device = socket.create_connection(("127.0.0.1", int(args.device.rpartition(":")[2])))
        for pair in ((adb, device), (device, adb)):
            threading.Thread(target=forward_bytes, args=pair, daemon=True).start()


if __name__ == "__main__":
    main()
