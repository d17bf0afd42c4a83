note: Add search to the API, then to the web site
steps:
  - {id: endpoint, kind: ticket, repo: api, ticket: 1}

  # A settled link does not lift a block by itself.
  - id: unblock
    kind: shell
    needs: endpoint
    repo: web
    ticket: 1
    precheck: ticket_links == settled
    command: git karr-chain board needs 1 --resolve

  - {id: page, kind: ticket, needs: unblock, repo: web, ticket: 1}

  # No card asks for a change log, so this fails.
  - {id: release, kind: shell, needs: page, repo: web, command: test -f CHANGES && git tag v1}
