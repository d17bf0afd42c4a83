"""Prints each chain of a name whole, with its questions, which no command prints for a past chain."""

import json
import sys

from karr_foundation import ChainStore, Git

with Git(".") as git:
    store = ChainStore(git, name=json.load(sys.stdin))
    print(json.dumps([store.past_chain(row["chain"]) for row in store.history()]))
