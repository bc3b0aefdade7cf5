"""age files for public keys, through pyrage. Nothing else in Lockstep needs that library."""

from collections.abc import Sequence
from types import ModuleType
from typing import IO

from ....module_utils.findings import Refusal

START = b"age-encryption.org/"
_PRIVATE_KEY = "AGE-SECRET-KEY-"


def _pyrage() -> ModuleType:
    try:
        import pyrage
    except ImportError:
        raise Refusal(
            "A backup for lockstep_backup_recipients needs pyrage on the controller.",
            "pip install pyrage, in the Python that runs Ansible",
        ) from None
    library: ModuleType = pyrage
    return library


def read_recipient(text: str) -> object:
    pyrage = _pyrage()
    kind = pyrage.ssh if text.startswith("ssh-") else pyrage.x25519
    try:
        return kind.Recipient.from_str(text)
    except pyrage.RecipientError as error:
        raise Refusal(
            f"age cannot encrypt to {text[:40]}...: {error}.",
            "copy the whole public key again",
        ) from None


def read_identities(data: bytes) -> list[object]:
    """Return the private keys in a file of age-keygen or ssh-keygen. No message repeats its text."""
    pyrage = _pyrage()
    lines = [line.strip() for line in data.decode("utf-8-sig", "replace").strip().splitlines()]
    try:
        if age_keys := [line for line in lines if line.startswith(_PRIVATE_KEY)]:
            return [pyrage.x25519.Identity.from_str(line) for line in age_keys]
        return [pyrage.ssh.Identity.from_buffer("\n".join([*lines, ""]).encode())]
    except pyrage.IdentityError:
        raise Refusal(
            "lockstep_backup_identity has no private key of age or SSH, or one with a passphrase.",
            "name a file from age-keygen or ssh-keygen. In place of a passphrase, encrypt it with ansible-vault",
        ) from None


def encrypt(source: IO[bytes], target: IO[bytes], recipients: Sequence[str]) -> object:
    """Return a private key that also opens the result, so that the caller can verify it."""
    pyrage = _pyrage()
    own_key = pyrage.x25519.Identity.generate()
    try:
        pyrage.encrypt_io(source, target, [*map(read_recipient, recipients), own_key.to_public()])
    except pyrage.EncryptError as error:
        cause = f"The archive cannot be written on the controller: {error}."
        raise Refusal(cause, "make room in lockstep_backup_dir") from None
    return own_key


def decrypt(source: IO[bytes], target: IO[bytes], identities: Sequence[object]) -> None:
    pyrage = _pyrage()
    try:
        pyrage.decrypt_io(source, target, list(identities))
    except (pyrage.DecryptError, OSError) as error:
        if "No matching keys" in str(error):
            raise Refusal(
                "The key in lockstep_backup_identity does not open it.",
                "name the private key of one of the recipients that it was made for",
            ) from None
        raise Refusal(f"It is cut short or damaged: {error}.", "use another archive") from None
