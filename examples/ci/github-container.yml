# A job that runs in Pinfold's CI image. Copy to .github/workflows/, and name your own image:
#   pinfold image ci --tag registry.example.com/pinfold-ci
#   docker push registry.example.com/pinfold-ci
name: Fix the tests
on: workflow_dispatch
permissions:
  contents: read

jobs:
  fix:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    container: registry.example.com/pinfold-ci
    steps:
      - uses: actions/checkout@v4
        with:
          # Otherwise the job's token stays in the checkout, where commands can read it.
          persist-credentials: false
      - name: Run the agent
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: pinfold --ci --sandbox host --max-cost 5 -p "Run the tests and fix what fails."
      - name: Collect the changes
        run: pinfold exec --ci --sandbox host -- sh -c 'git add --all && git diff --cached' > /tmp/fix.patch
      - uses: actions/upload-artifact@v4
        with:
          name: fix
          path: /tmp/fix.patch
