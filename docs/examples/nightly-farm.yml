# A nightly run on your own phones. Copy it to .github/workflows/ in your app's repository.
# It expects what `actionbench init` writes in bench/, and a bench/requirements.txt that pins
# actionbench. Never run it for pull requests from forks: they would run code on the farm's host.
# Phones with a network address need `trusted_network` or `test_devices` in bench/farm.yaml.
# `--driver appium` also needs Node.js 26 and `actionbench install-appium`.
name: Assistant benchmarks on the farm

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: farm

env:
  ARCHIVE: /srv/actionbench/results # outside the workspace, so that history outlives the job

jobs:
  farm:
    runs-on: [self-hosted, linux] # add the label of the host that the phones are attached to
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v6
        with:
          lfs: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - name: Install actionbench
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install -r bench/requirements.txt
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"

      - name: Compare tonight's model with the shipped one
        env:
          TEST_PASSWORD: ${{ secrets.TEST_PASSWORD }} # the `env` of the profile's login step
        run: >-
          actionbench run --app bench/profile.yaml --farm bench/farm.yaml --deadline 4h
          --model shipped=models/shipped.litertlm --model tonight=models/tonight.litertlm

      - name: Sign off
        run: actionbench signoff results/*/ --policy bench/policy.yaml

      - name: Publish the summary
        if: ${{ !cancelled() }}
        run: cat results/*/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ always() }}
        with:
          name: actionbench-results
          path: results/

      - name: Add the run to the history
        if: ${{ !cancelled() }}
        run: |
          mkdir -p "$ARCHIVE"
          cp -Rp results/. "$ARCHIVE"
          actionbench report "$ARCHIVE"
          actionbench prune "$ARCHIVE" --older-than 90
