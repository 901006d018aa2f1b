# Emulators that the run boots in parallel, and shuts down even if it is killed.
# Create the AVDs first (`avdmanager create avd`). `emulator` is found in ANDROID_HOME or on PATH.
emulators:
  - avd: Pixel_8_API_35
  - avd: Pixel_3_API_28
    arguments: [-no-window, -no-audio, -no-snapshot, -memory, "4096"] # replaces the defaults
    boot_s: 600 # the boot timeout (default: 300)

test_devices: true # these AVDs have no real account
