"""Kasse, a small German banking assistant with no test instrumentation.

It is a release build with a login, no receipts and no hook. Its model is bundled in the APK and
runs in a separate process. It confirms in a bottom sheet and streams its replies.
"""
