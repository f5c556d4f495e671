name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  all:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # .ci/run installs Debian's packages as root, and the ARM host is Debian's Python 3.11.
    container:
      image: python:3.11-bookworm
      options: --init --shm-size=1g
    env:
      PIP_NO_CACHE_DIR: "1" # The environments fill much of the runner's disk.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 17
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
