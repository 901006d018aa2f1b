# Workers on remote hosts, to which the phones are attached. Each host needs the same version of
# actionbench, and the environment variables that the profile reads. No shared file system is
# needed: the profile's directory, the APKs, the models and your tests are copied for the run.
adb:
  - serials: [] # this host's own devices; omit `adb` if it has none

hosts:
  - ssh: ci@lab-2.example.com # must log in without a prompt
    python: /opt/actionbench/bin/python
    adb:
      - serials: []

  # Start it with `python -m execnet.script.socketserver 127.0.0.1:8888`. That server executes
  # any code that it receives, so bind it to loopback and connect through a tunnel.
  - socket: 127.0.0.1:8888
    emulators:
      - avd: Pixel_8_API_35

recovery:
  host_silence_s: 60 # the heartbeat timeout, after which a host's devices are quarantined
