# A job on a runner that has Docker, so that commands get a container with no network.
# Copy to .github/workflows/, and set the variable PINFOLD_SOURCE to what pip should install,
# such as git+https://example.com/pinfold.git@COMMIT.
name: Review
on: pull_request
permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - name: Install Pinfold
        env:
          PINFOLD_SOURCE: ${{ vars.PINFOLD_SOURCE }}
        run: pipx install "$PINFOLD_SOURCE" && pinfold image build
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Review the change
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: >
          pinfold --ci --sandbox docker --read-only --max-cost 2
          -p "Review the change from HEAD^ to HEAD, and list its faults."
          >> "$GITHUB_STEP_SUMMARY"
