# The phones and emulators that `adb devices` lists on this host.
#   actionbench run --app profile.yaml --farm devices/local.yaml
adb:
  - serials: [] # an empty list selects all attached devices

# Only devices that match all of these filters are used.
only:
  models: [] # such as ["Pixel 8*", "SM-S921B"]
  min_android: 9
  tags: [] # a device must have all of these under `units`

# Per-device settings, by serial.
units:
  EXAMPLE0SERIAL:
    tags: [nightly]
    test_device: true # it has no real account, so it may receive risky commands
    trusted_network: true # any host on its network may control it; see docs/farms.md
    power: # commands that switch its USB hub port, to stop charging during energy measurement
      off: [uhubctl, --location, "1-1", --ports, "2", --action, "off"]
      on: [uhubctl, --location, "1-1", --ports, "2", --action, "on"]

# Recovery from device faults. These are the defaults.
recovery:
  attempts: 3 # the maximum number of attempts per test
  reconnect_s: 180 # the timeout for a disconnected device to reconnect
  quarantine_after: 3 # the number of consecutive faults that quarantine a device
  lease_wait_s: 0 # the timeout for acquiring a device that another job has leased
