"""Pure functions that parse the output of Android tools into typed values."""
