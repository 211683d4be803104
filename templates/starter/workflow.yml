name: Layerbook

on:
  pull_request:
  push:
    branches: [main, master]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    env:
      NO_MKDOCS_2_WARNING: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/layerbook
            ~/.cache/pip
          key: layerbook-${{ github.sha }}
          restore-keys: layerbook-
      - name: Install Layerbook
        run: |
          pip install LAYERBOOK_SOURCE
      - name: Build the site
        run: mkdocs build --strict --site-dir "$RUNNER_TEMP/site"
      - if: github.event_name != 'pull_request'
        uses: actions/upload-pages-artifact@v3
        with:
          path: ${{ runner.temp }}/site

      - name: Check out the base commit
        if: github.event_name == 'pull_request'
        uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: .base
          lfs: true
      - name: Compare its traces with those of the pull request
        if: github.event_name == 'pull_request'
        run: |
          mkdir -p .base/traces
          if [ -n "$(ls traces)" ]; then
            layerbook compare .base/traces traces --check --markdown >> "$GITHUB_STEP_SUMMARY"
          fi

  publish:
    if: github.event_name != 'pull_request'
    needs: build
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
