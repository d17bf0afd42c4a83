"""The command `sync`."""

from ..model.words import plural
from ..operations import rewinds
from .arguments import UsageError
from .context import Context


def sync(context: Context) -> int:
    if context["--restore"] and context["--accept-remote"]:
        raise UsageError("give --restore or --accept-remote, not both", context.command)
    rewound = None
    if context["--restore"] or context["--accept-remote"]:
        rewound = rewinds.settle(context.actor, restore=context["--restore"])
    published = context.hub.sync()
    if rewound == 0:
        context.say("As far as this clone can tell, the remote has not gone back in time.")
    elif rewound:
        chains = plural(rewound, "chain")
        context.say(f"Put {chains} back as this clone knew it" if context["--restore"] else f"Accepted {chains}")
    context.machine.boards.publish_pending()
    url = context.hub.remote_url
    words = (
        f"In step with {url}; published {plural(published, 'ref')}" if url else "The hub has no remote named origin."
    )
    return context.result({"remote": url, "published": published}, words)
