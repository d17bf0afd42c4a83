"""Signs chains, jobs and approvals, and decides whether this machine accepts a signature."""

import base64
import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import KarrError
from ..local import state
from ..model import unsigned_keys
from ..model.chain import Chain, signed_text

APPROVALS = "karr-chain-approval"
"""The namespace of an approver's signature, which therefore never passes for a chain's."""

_NAMESPACE = "karr-chain"
_RECORD = "trust.json"
_EXEC = re.compile("exec-[0-9a-f]{8}")
_MOST_EXECS = 200  # Each `exec` has a new name. Beyond this many, the older ones share one entry in the record.
_OLDER_EXECS = "older execs"


class _Rejected(KarrError):
    """Ssh-keygen has run, and has refused."""


class Signer(NamedTuple):
    """Signs with git's user.signingkey, which is a path, or a public key whose private half an ssh agent holds."""

    key: str | None

    @classmethod
    def of(cls, git_config: Mapping[str, str]) -> "Signer":
        return cls(git_config.get("user.signingkey"))

    def sign(self, texts: Sequence[bytes], namespace: str = _NAMESPACE) -> list[str]:
        """Return a signature for each text. One ssh-keygen makes them all, so a passphrase is asked for once."""
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, str(number)) for number in range(len(texts))]
            for path, text in zip(paths, texts, strict=True):
                path.write_bytes(text)
            _keygen(b"", "sign", "-q", "-n", namespace, "-f", self._key_file(folder), *map(str, paths), timeout=None)
            return [path.with_suffix(".sig").read_text() for path in paths]

    def has_signed(self, text: bytes, signature: str) -> bool:
        """Say whether a job's signature is valid, and made with this key. That needs no passphrase."""
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(_Rejected):
            (path := Path(folder, "signature")).write_text(signature, errors="replace")
            told = _keygen(text, "check-novalidate", "-n", _NAMESPACE, "-s", str(path))
            own = _run_keygen(b"", ["-l", "-f", self._key_file(folder)], 30)
            return any(word.startswith("SHA256:") and word in told.split() for word in own.split()[:2])
        return False

    def _key_file(self, folder: str) -> str:
        """Return the key's path. A key that the config spells out is written into `folder`."""
        if not self.key:
            raise KarrError("--sign needs an SSH key: git config user.signingkey ~/.ssh/id_ed25519")
        if not self.key.startswith(("key::", "ssh-")):
            return os.path.expanduser(self.key)
        (path := Path(folder, "key")).write_text(self.key.removeprefix("key::") + "\n")
        return str(path)


def approver(text: bytes, signature: str, principals: Sequence[str], approvers: Path) -> str | None:
    """Return the one of these principals who has signed the text as an approval. Raises if that cannot be checked."""
    if not (os.access(approvers, os.R_OK) and shutil.which("ssh-keygen")):
        raise KarrError(f"an approval cannot be verified without ssh-keygen and a readable {approvers}")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace") as file:
        print(signature, end="", file=file, flush=True)
        for principal in principals:
            with contextlib.suppress(_Rejected):
                _keygen(text, "verify", "-n", APPROVALS, "-I", principal, "-f", str(approvers), "-s", file.name)
                return principal
    return None


def refusal(chain: Chain, allowed_signers: Path, folder: Path, *, is_own: bool = False) -> str | None:
    """Say why the chain may not run here, if it may not. A signature that cannot be checked counts as missing.

    `is_own` says that the chain is in this machine's own hub.
    """
    job = {} if chain.header.signature else chain.header.job
    if not (job or chain.header.signature is not None) or chain.header.sequence is None:
        return "it is not signed, and this machine runs only signed chains"
    if chain.broken:
        return "one of its steps is unreadable, so its signature cannot be checked"
    if not os.access(allowed_signers, os.R_OK):
        return f"its signature cannot be checked: {allowed_signers} cannot be read"
    try:
        if job:
            _verify_job(chain, allowed_signers, is_own)
        else:
            text = signed_text(chain.name, chain.header, chain.steps.values())
            _verify(text, str(chain.header.signature), allowed_signers)
    except (KarrError, OSError) as error:
        return f"its signature does not hold: {error}"
    if why := unsigned_keys.refusal(chain):
        return f"its signature does not hold: {why}"
    try:
        _check_sequence(chain, folder / _RECORD)
    except (KarrError, OSError) as error:
        return str(error)
    return None


def remember(chain: Chain, folder: Path) -> None:
    """Note that a signed chain is about to run here. From now on, older chains of its name are refused."""
    with state.editing(folder / _RECORD) as highest:
        _check_sequence(chain, folder / _RECORD)  # Another tick here may have run a newer one meanwhile.
        highest[_series(chain)] = chain.header.sequence
        for name in sorted(filter(_EXEC.fullmatch, highest), key=highest.__getitem__)[:-_MOST_EXECS]:
            highest[_OLDER_EXECS] = max(highest.get(_OLDER_EXECS, 0), highest.pop(name))


def _check_sequence(chain: Chain, record: Path) -> None:
    """Refuse a chain if a newer chain of its name has run here."""
    exists, highest = record.exists(), state.read(record)
    if exists and not (highest and all(isinstance(number, int) for number in highest.values())):
        raise KarrError(f"{record} is damaged, so a replayed chain would go unnoticed; remove it to start afresh")
    series = [_series(chain), f"job {chain.name}", *([_OLDER_EXECS] if _EXEC.fullmatch(chain.name) else [])]
    if (chain.header.sequence or 0) < max(highest.get(key, 0) for key in series):
        raise KarrError("it is older than a chain of this name that this machine has run")


def _series(chain: Chain) -> str:
    """Return the key of a chain's sequence. A job has its own, so amending its chain does not make the job look old."""
    return chain.name if chain.header.signature else f"job {chain.name}"


def _verify_job(chain: Chain, allowed_signers: Path, is_own: bool) -> None:
    """Raise unless the chain is just what its signed job expands to."""
    from ..model import job  # Planning takes a while to import, and only this needs it in a tick.
    from ..model.planning import job_plans

    proof = chain.header.job
    text = job.signed_text(chain.name, proof["document"], chain.header.sequence, chain.header.source)
    _verify(text, proof["signature"], allowed_signers)
    if why := job_plans.difference(chain, is_own=is_own):
        raise KarrError(why)


def _verify(text: bytes, signature: str, allowed_signers: Path) -> None:
    """Raise unless one of the allowed signers has signed this text for our namespace."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(signature, end="", file=file, flush=True)
        files = ("-f", str(allowed_signers), "-s", file.name)
        try:
            principals = _keygen(b"", "find-principals", *files).splitlines()
        except KarrError as error:
            raise KarrError(f"it is from no key in {allowed_signers} ({error})") from None
        failure = KarrError(f"it is from no key in {allowed_signers}")
        for principal in dict.fromkeys([*principals, *_principals_with_key(signature, allowed_signers)]):
            try:
                _keygen(text, "verify", "-n", _NAMESPACE, "-I", principal, *files)
                return
            except KarrError as error:
                failure = KarrError(f"a step was altered, added or removed, or the key may not sign chains ({error})")
        raise failure


def _principals_with_key(signature: str, allowed_signers: Path) -> list[str]:
    """Return the principals of every line with the signature's key. `find-principals` stops at the first such line."""
    principals = []
    with contextlib.suppress(ValueError):
        signed = base64.b64decode("".join(line for line in signature.splitlines() if not line.startswith("-")))
        for line in allowed_signers.read_text(errors="replace").splitlines():
            with contextlib.suppress(ValueError):
                words = shlex.split(line, comments=line.lstrip().startswith("#"))
                if any(word.startswith("AAAA") and base64.b64decode(word) in signed for word in words[1:]):
                    principals += words[0].split(",")
    return principals


def _keygen(text: bytes, *arguments: str, timeout: float | None = 30) -> str:
    return _run_keygen(text, ["-Y", *arguments], timeout)


def _run_keygen(text: bytes, arguments: Sequence[str], timeout: float | None) -> str:
    try:
        done = subprocess.run(["ssh-keygen", *arguments], input=text, capture_output=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KarrError(f"cannot run ssh-keygen: {error}") from None
    if done.returncode:
        raise _Rejected("ssh-keygen: " + " ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout.decode(errors="replace")
