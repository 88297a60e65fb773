#!/usr/bin/env bash
# Puts micromamba on a GitHub runner's PATH, with the conda that the runner has.
set -euo pipefail
"$CONDA/bin/conda" create --quiet --yes --prefix "$RUNNER_TEMP/micromamba" --override-channels --channel conda-forge micromamba=2
echo "$RUNNER_TEMP/micromamba/bin" >>"$GITHUB_PATH"
