test_devices: true
virtual:
  personalities: [pixel14]
  app_files: [trip_app.py, trip_faults.py]
