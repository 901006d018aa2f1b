# Devices behind Appium, one entry per device. ${NAME} is read from the environment when a session
# opens, and is never stored. See docs/appium.md.
#   actionbench run --app profile.yaml --farm devices/appium.yaml
appium:
  # Your own server, started with `--allow-insecure uiautomator2:adb_shell`.
  - name: bench-pixel
    url: http://127.0.0.1:4723
    capabilities:
      appium:udid: EXAMPLE0SERIAL

  # A Selenium Grid that relays to Appium.
  - name: grid-android-15
    url: http://grid.example.com:4444
    capabilities:
      appium:platformVersion: "15"

  # A cloud vendor. If it allows no shell, the checks that need one are unverified.
  - name: cloud-galaxy
    url: https://hub.browserstack.com/wd/hub
    capabilities:
      appium:app: ${BROWSERSTACK_APP_ID}
      bstack:options:
        userName: ${BROWSERSTACK_USERNAME}
        accessKey: ${BROWSERSTACK_ACCESS_KEY}
        deviceName: Samsung Galaxy S24

# Appium's server on a device has no authentication, and an endpoint's addresses cannot be read
# before it starts. An endpoint is rejected unless you declare that only trusted hosts can reach it.
units:
  bench-pixel: {trusted_network: true}
  grid-android-15: {trusted_network: true}
  cloud-galaxy: {trusted_network: true}
