"""Drive a virtual device with stock clients only, independently of actionbench's own clients."""

import http.client
import json
import shlex
import subprocess

import adbutils
from uiautomator2 import Selector
from uiautomator2.core import AdbHTTPConnection

from actionbench.virtual.apk import ApkManifest
from support.environment import wait_until

PACKAGE = "dev.example.sample"
MICROPHONE = "android.permission.RECORD_AUDIO"
SAMPLE_MANIFEST = ApkManifest(
    PACKAGE,
    entry="sample_app.SampleApp",
    label="Sample",
    version_code=5,
    permissions=(MICROPHONE, "android.permission.INTERNET"),
    receivers=("sample.DO",),
    providers=(PACKAGE,),
    schemes=("sample",),
)


class StockClients:
    def __init__(self, farm, serial):
        self.farm, self.serial = farm, serial
        self.device = adbutils.AdbClient(port=farm.adb_port).device(serial)
        self._server = None

    def run_adb(self, *args, stdin=b""):
        command = [adbutils.adb_path(), "-P", str(self.farm.adb_port), "-s", self.serial]
        return subprocess.run(
            [*command, *map(str, args)], input=stdin, capture_output=True, timeout=60, check=False
        )

    def run_shell(self, script):
        return self.device.shell(script, timeout=60)

    def read_adb_state(self):
        return self.run_adb("get-state").stdout.decode().strip()

    def launch_app(self, options="-S"):
        return self.run_shell(f"am start -W {options} -n {PACKAGE}/.MainActivity")

    def send_action(self, action, **arguments):
        """Call the sample app's method `action` by broadcast, and return its result."""
        flags = {str: "--es", int: "--ei", float: "--ef", bool: "--ez"}
        extras = (f"{flags[type(v)]} {k} {shlex.quote(str(v))}" for k, v in arguments.items())
        output = self.run_shell(
            f"am broadcast -p {PACKAGE} -a sample.DO --es method {action} {' '.join(extras)}"
        )
        return output.partition('data="')[2].removesuffix('"')

    def read_app_events(self):
        rows = self.run_shell(f"content query --uri content://{PACKAGE}/events").splitlines()
        return [row.partition("event=")[2] for row in rows]

    def start_server(self):
        self.run_shell("touch /data/local/tmp/u2.jar")
        launch = "CLASSPATH=/data/local/tmp/u2.jar app_process / com.wetest.uia2.Main -p 9008"
        self._server = self.device.shell(launch, stream=True)
        wait_until(lambda: self.run_shell("pidof app_process"))

    def stop_server(self):
        if self._server:
            self._server.close()
            wait_until(lambda: not self.run_shell("pidof app_process"))

    def open_connection(self) -> http.client.HTTPConnection:
        return AdbHTTPConnection(self.device, 9008)

    def post_json(self, payload, connection=None):
        with self.open_connection() as new_connection:
            (connection or new_connection).request("POST", "/jsonrpc/0", json.dumps(payload))
            return json.loads((connection or new_connection).getresponse().read())

    def call_rpc(self, method, *params):
        return self.post_json(build_rpc_request(method, *params))["result"]

    def dump_hierarchy(self):
        return self.call_rpc("dumpWindowHierarchy", False, 50)

    def click_element(self, id_suffix):
        return self.call_rpc("click", build_id_selector(id_suffix))


def build_rpc_request(method, *params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def build_id_selector(suffix):
    return Selector(resourceIdMatches=f"(.*/)?{suffix}")
