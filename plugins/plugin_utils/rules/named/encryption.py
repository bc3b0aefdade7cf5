"""Rules for the encryption configuration."""

from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...kubernetes import go
from ...model.located import listing
from ..checks import SHORTEST, Fault, lasting, one_of, or_empty, text
from .document import Format
from .field import Field, unique

_KEY_SIZES = {"aescbc": (16, 24, 32), "aesgcm": (16, 24, 32), "secretbox": (32,)}
_PROVIDERS = (*_KEY_SIZES, "kms", "identity")
_NEW_KEY = "make a key with `head -c 32 /dev/urandom | base64`"
_WITHOUT_API = ("apiserveripinfo", "serviceipallocations", "servicenodeportallocations")
_SOCKET = text(
    lambda value: (url := go.url(value)) and url.scheme == "unix",
    "a unix: URL",
    "write it as in unix:///run/kms/plugin.sock",
)


def _resource(name: str) -> Iterator[Fault]:
    resource, _dot, group = name.partition(".")
    if name != name.lower():
        yield Fault(name, "in lower case", "write it in lower case")
    elif name == "*" or (group == "*" and resource != "*"):
        yield Fault(name, "a resource or a wildcard", "write RESOURCE.GROUP, *.GROUP, *. or *.*")
    elif name in _WITHOUT_API or group == "extensions":
        yield Fault(name, "a resource that can be encrypted", "take it out")
    elif group == "events.k8s.io":
        yield Fault(name, "the name that events are stored under", "write events")


def _resources(document: Field) -> Iterator[Finding]:
    """A wildcard must come after what it covers, and in another entry."""
    wildcards: dict[str, Field] = {}
    for entry in document["resources"]:
        names = entry["resources"]
        yield from names.required("name a resource, such as secrets")
        yield from names.judge_each(_resource)
        yield from unique(names, lambda name: name.text.removesuffix("."))
        for name in names:
            if name.text.startswith("*."):
                wildcards.setdefault(name.text[2:], name)
        for name in names:
            covering = (wildcards.get(name.text.partition(".")[2]), wildcards.get("*"))
            if other := next(
                (one for one in covering if one and one.source.path != name.source.path), None
            ):
                fix = "keep one of the two, or move the wildcard into a later entry"
                yield name.conflict(f"is masked by the wildcard at {other}", fix)


def _keys(keys: Field, sizes: tuple[int, ...]) -> Iterator[Finding]:
    yield from keys.required("add a key, with a name and a secret")
    for key in keys:
        secret = key["secret"]
        yield from key["name"].required()
        yield from secret.required(_NEW_KEY)
        data = go.base64(secret.text)
        if data is None:
            unfilled = "$" in secret.text or "<" in secret.text
            yield secret.refused(
                "is not base64", "fill in the placeholder" if unfilled else _NEW_KEY
            )
        elif secret.value and len(data) not in sizes:
            wanted = listing(map(str, sizes)).replace(" and ", " or ")
            has_newline = data.endswith(b"\n") and len(data) - 1 in sizes
            fix = "encode it with `echo -n`: it ends in a newline" if has_newline else _NEW_KEY
            yield secret.refused(f"has {len(data)} bytes, not {wanted}", fix)


def _kms(kms: Field, earlier_names: set[str]) -> Iterator[Finding]:
    name = kms["name"]
    size = kms["cachesize"]
    flags = kms.reader.flags
    yield from name.required()
    yield from kms["endpoint"].judge(_SOCKET, "")
    yield from kms["timeout"].judge(lasting(SHORTEST))
    yield from kms["apiVersion"].judge(or_empty(one_of("v1", "v2")))
    is_v2 = kms["apiVersion"].text == "v2"
    if is_v2 and size.is_set:
        yield size.conflict("is only for apiVersion v1", "delete it")
    if is_v2 and ":" in name.text:
        yield name.refused("has a colon", "take it out")
    if kms["apiVersion"].text in ("", "v1"):
        yield from kms.needs_gate("KMSv1")
        if size.value == 0:
            yield size.refused("is 0", "write a size, or -1 for no cache")
    reloads = flags and flags.value("encryption-provider-config-automatic-reload", False)
    if name.text in earlier_names and (is_v2 or reloads):
        yield name.conflict("is also that of an earlier KMS provider", "give each its own name")
    earlier_names.add(name.text)


def _configuration(document: Field) -> Iterator[Finding]:
    yield from document["resources"].required("add an entry with resources and providers")
    yield from _resources(document)
    kms_names: set[str] = set()
    for providers in document["resources"].each("providers"):
        yield from providers.required("add a provider, such as aescbc")
        for provider in providers:
            given = [name for name in _PROVIDERS if provider[name].is_set]
            if not given:
                fix = f"write one of {listing(_PROVIDERS)}; identity needs `identity: {{}}`"
                yield provider.refused("has no provider", fix)
            elif len(given) > 1:
                yield provider.conflict(f"has both {listing(given)}", "begin each with its own -")
            elif given == ["kms"]:
                yield from _kms(provider["kms"], kms_names)
            elif given[0] in _KEY_SIZES:
                yield from _keys(provider[given[0]]["keys"], _KEY_SIZES[given[0]])


FORMAT = Format(r"\S+ EncryptionConfig(uration)?", _configuration, strict_since=(1, 31))
