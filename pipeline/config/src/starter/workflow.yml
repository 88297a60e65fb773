name: proofrun

on: pull_request

permissions: {}

jobs:
  proof:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pull-requests: write # for the one comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: ACTION
        with:
          compare: true
