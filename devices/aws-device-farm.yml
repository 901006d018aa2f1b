# A test spec for AWS Device Farm (test type APPIUM_PYTHON). It is not a farm file.
#
# The test package is a zip of:
#   requirements.txt    actionbench's pinned requirements
#   wheelhouse/         actionbench's wheel
#   tests/app/          your profile, command sets and policy
#   tests/models/       baseline.bin and candidate.bin
#
# Each device is a separate job, which writes one run directory. Unpack every job's customer
# artifacts, copy the run directories into results/, then run:
#   actionbench report results/
#   actionbench signoff results/*/
#
# If a run needs more than 150 minutes, schedule N runs with SHARD set to 1/N ... N/N.
version: 0.1
android_test_host: amazon_linux_2023 # Amazon Linux 2's glibc is too old for NumPy's wheels

phases:
  install:
    commands:
      # actionbench needs Python 3.14. uv downloads it if the host has none.
      - python3 -m venv "$HOME/uv"
      - '"$HOME/uv/bin/pip" install --quiet uv'
      - cd "$DEVICEFARM_TEST_PACKAGE_PATH"
      - '"$HOME/uv/bin/uv" venv --seed --python 3.14 "$HOME/actionbench"'
      - '"$HOME/actionbench/bin/pip" install --quiet --requirement requirements.txt wheelhouse/actionbench-*.whl'

  pre_test:
    commands:
      - adb -s "$DEVICEFARM_DEVICE_UDID" wait-for-device

  test:
    commands:
      - cd "$DEVICEFARM_TEST_PACKAGE_PATH"
      # A job is terminated after 150 minutes, and loses all its artifacts if they exceed 1 GB.
      # Device Farm has installed the app. If it is re-signed, see `signoff.accept` in the policy.
      # Its phones are on Wi-Fi: --trusted-network accepts that AWS's network can reach them.
      - >-
        "$HOME/actionbench/bin/actionbench" run
        --app tests/app/profile.yaml
        --serial "$DEVICEFARM_DEVICE_UDID"
        --trusted-network
        --model baseline=tests/models/baseline.bin
        --model candidate=tests/models/candidate.bin
        --shard "${SHARD:-1/1}"
        --deadline 130m
        --evidence-cap 500MB
        --results "$DEVICEFARM_LOG_DIR/results"

artifacts:
  - $DEVICEFARM_LOG_DIR
