"""Rules for the kubelet's image credential providers."""

from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...kubernetes import go
from ..checks import lasting, matching, one_of, text
from .document import Format
from .field import Field, unique

_GROUP = "credentialprovider.kubelet.k8s.io"
_API = one_of(f"{_GROUP}/v1", f"{_GROUP}/v1beta1", f"{_GROUP}/v1alpha1")
_NAME = matching(
    r"(?!\.\.?$)[^/ ]+",
    "the name of a program",
    "write its name alone: --image-credential-provider-bin-dir gives its folder",
)
_IMAGES = text(
    lambda pattern: go.url(f"https://{pattern}"),
    "a host, with a port and a path at most",
    "write it as in *.example.com:5000/team; a port takes no *",
)
_ANNOTATION = text(
    lambda key: go.is_label_key(key.lower()),
    "an annotation's key",
    "write it as in example.com/role",
)


def _token(token: Field, api: Field) -> Iterator[Finding]:
    required = token["requiredServiceAccountAnnotationKeys"]
    optional = token["optionalServiceAccountAnnotationKeys"]
    needs_account = token["requireServiceAccount"]
    yield from token.needs_gate("KubeletServiceAccountTokenForCredentialProviders")
    yield from token["serviceAccountTokenAudience"].required()
    if not needs_account.is_set:
        yield needs_account.refused("is missing", "write true or false")
    elif required.value and not needs_account.value:
        yield required.conflict("needs requireServiceAccount: true", "set that, or delete these")
    if api.text != f"{_GROUP}/v1":
        yield token.conflict(f"needs the apiVersion {_GROUP}/v1", "write that")
    if token.reader.minor >= (1, 34):
        yield from token["cacheType"].judge(one_of("ServiceAccount", "Token"), "")
    yield from required.judge_each(_ANNOTATION)
    yield from optional.judge_each(_ANNOTATION)
    yield from unique([*required, *optional])


def _configuration(document: Field) -> Iterator[Finding]:
    providers = document["providers"]
    yield from providers.required("add a provider, or take the flag out")
    if document.reader.minor >= (1, 33):
        yield from unique(providers.each("name"))
    for provider in providers:
        yield from provider["name"].judge(_NAME, "")
        yield from provider["apiVersion"].judge(_API, "")
        yield from provider["matchImages"].required("name the registries that it is for")
        yield from provider["matchImages"].judge_each(_IMAGES)
        yield from provider["defaultCacheDuration"].required("add it; 0s is for no cache")
        yield from provider["defaultCacheDuration"].judge(lasting(0))
        if provider["tokenAttributes"].is_set:
            yield from _token(provider["tokenAttributes"], provider["apiVersion"])


FORMAT = Format(r"\S+ CredentialProviderConfig", _configuration, strict_since=(1, 32))
