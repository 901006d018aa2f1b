# A nightly run on an emulator. Copy it to .github/workflows/ in your app's repository.
# It expects what `actionbench init` writes in bench/, and a bench/requirements.txt that pins
# actionbench. An emulator's metrics are labeled as such, and do not represent a phone.
name: Assistant checks on an emulator

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  emulator:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          lfs: true
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install -r bench/requirements.txt
      - run: ./gradlew assembleDebug

      - name: Enable KVM
        run: sudo chmod a+rw /dev/kvm

      - name: Run the suites
        uses: reactivecircus/android-emulator-runner@v2
        env:
          TEST_PASSWORD: ${{ secrets.TEST_PASSWORD }} # the `env` of the profile's login step
        with:
          api-level: 34
          target: google_apis
          arch: x86_64
          ram-size: 4096M
          # The action runs each line separately, so `>-` folds the command into one.
          script: >-
            actionbench run --app bench/profile.yaml --serial emulator-5554 --test-device
            --apk tonight=app/build/outputs/apk/debug/app-debug.apk
            --waive debuggable --deadline 90m

      - name: Publish the summary
        if: ${{ !cancelled() }}
        run: cat results/*/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ always() }}
        with:
          name: actionbench-results
          path: results/
