# Builds a site on one machine, and deploys it on another once a person agrees. bin/demo runs it.
note: Release the web site
deadline: 3600
steps:
  - id: check
    kind: shell
    runs_on: builder
    command: grep -q '<h1>' site/index.html

  - id: pack
    kind: shell
    needs: check
    runs_on: builder
    command: |
      tar -czf ../artifacts/site.tgz -C site . &&
      echo "sum=$(cksum < ../artifacts/site.tgz)" >> "$KARR_OUTPUT"

  - id: stage
    kind: shell
    needs: pack
    runs_on: web
    share_output: true
    command: |
      set -e
      test "$(cksum < ../artifacts/site.tgz)" = "$KARR_IN_PACK_SUM"
      mkdir -p staging && tar -xzf ../artifacts/site.tgz -C staging
      git karr-chain ask "Put the staged site live?" --options yes,no --step approve

  - id: approve
    kind: question
    needs: stage
    expect: yes

  - id: deploy
    kind: shell
    needs: approve
    runs_on: web
    command: rm -rf live && cp -R staging live
