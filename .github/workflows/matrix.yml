name: regenerate the matrix

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

jobs:
  regenerate:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"  # The newest that all the companions' releases have wheels for.
      - run: python -m pip install --editable ".[test]"
      - name: Make room for an environment for each Paddle
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android
      - name: Scrape and measure
        run: |
          cp paddle_fit/data/matrix.json "$RUNNER_TEMP/before.json"
          python -m tools.regenerate_matrix --paddle --measure-hosted 20
          python -m tools.measure_stack
          python -m tools.compare_exports > "$RUNNER_TEMP/exports.txt"
          python -m tools.record_names
          python -m tools.measure_compatibility
          python -m tools.compatibility_page > docs/compatibility.md
          paddle-fit matrix diff "$RUNNER_TEMP/before.json" bundled > "$RUNNER_TEMP/changes.txt"
          cat "$RUNNER_TEMP/exports.txt" >> "$RUNNER_TEMP/changes.txt"
      - name: Propose the new snapshot
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git diff --quiet -- docs/compatibility.md paddle_fit/data/{stack.json,names.json.gz} && exit 0
          git switch -c "matrix-$GITHUB_RUN_ID"
          git -c user.name="github-actions[bot]" \
            -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit -a -m "Regenerate the bundled matrix"
          git push origin HEAD
          tail -c 60000 "$RUNNER_TEMP/changes.txt" |
            gh pr create --title "Regenerate the bundled matrix" --body-file -
