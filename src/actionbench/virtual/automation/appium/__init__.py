"""A simulation of Appium's UiAutomator2 server, based on the source of version 10.6."""
