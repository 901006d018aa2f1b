# Devices on other machines, driven from this one. Leases apply only to jobs on this host.
adb:
  # Another host's adb server. adb has no authentication, so connect through a tunnel:
  #   ssh -N -L 5038:127.0.0.1:5037 ci@lab-1.example.com
  - host: 127.0.0.1
    port: 5038

  # Addresses for `adb connect`: wireless debugging, or the remoteConnectUrl of a device that you
  # have reserved in STF. They are reconnected if the connection drops.
  - connect: [stf.example.com:7401, stf.example.com:7405]

# A phone with a network address, which wireless debugging requires, is rejected unless you declare
# that any host on that network may control it. See "Network exposure" in docs/farms.md.
trusted_network: false
