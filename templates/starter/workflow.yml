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
    permissions:
      contents: read
      pages: read
    env:
      NO_MKDOCS_2_WARNING: "1"
    steps:
      - uses: actions/checkout@v7
        with:
          lfs: true
          fetch-depth: 2
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/cache@v6
        with:
          path: |
            ~/.cache/layerbook
            ~/.cache/pip
          key: layerbook-${{ github.sha }}
          restore-keys: layerbook-
      - name: Install Layerbook
        run: |
          pip install LAYERBOOK_SOURCE
      - id: pages
        if: github.event_name != 'pull_request'
        uses: actions/configure-pages@v6
      # With --strict, a trace that cannot be read fails the build, and the published site stays.
      - name: Build the site
        run: mkdocs build --strict --site-dir "$RUNNER_TEMP/site"
        env:
          LAYERBOOK_SITE_URL: ${{ steps.pages.outputs.base_url }}
      - if: github.event_name != 'pull_request'
        uses: actions/upload-pages-artifact@v5
        with:
          path: ${{ runner.temp }}/site

      # What was checked out is the pull request merged into its base. The event's base.sha can be older than that base.
      - id: base
        if: github.event_name == 'pull_request'
        run: echo "sha=$(git rev-parse HEAD^1)" >> "$GITHUB_OUTPUT"
      - name: Check out the base commit
        if: github.event_name == 'pull_request'
        uses: actions/checkout@v7
        with:
          ref: ${{ steps.base.outputs.sha }}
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
        uses: actions/deploy-pages@v5
