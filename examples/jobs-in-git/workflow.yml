# Save this as .github/workflows/jobs.yml or .gitea/workflows/jobs.yml, in a repository that is also the hub.
# The variable KARR_CHAIN_PACKAGE is what pipx is to install, such as the git URL of your copy of git karr-chain.
name: jobs
on:
  pull_request:
  push:
    branches: [main]
jobs:
  jobs:
    runs-on: ubuntu-latest
    permissions: {contents: write}
    env:
      PACKAGE: ${{ vars.KARR_CHAIN_PACKAGE }}
      ACTOR: ${{ github.actor }}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0} # A sync must see that its commit follows the last one.
      - name: install
        run: pipx install "$PACKAGE"
      - name: check
        if: github.event_name == 'pull_request'
        run: git karr-chain job sync ops --prune --dry-run --force
      - name: sync
        if: github.event_name == 'push'
        run: |
          git config user.name "$ACTOR"
          git karr-chain job sync ops --prune
