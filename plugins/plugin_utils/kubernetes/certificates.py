"""Certificates' dates and names."""

import contextlib
import re
import warnings
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509

from ...module_utils.findings import ERROR, WARNING

_BLOCK = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


class Certificate(NamedTuple):
    name: str
    issuer: str
    names: tuple[str, ...]
    begins: datetime
    ends: datetime
    subject: str

    def fault(self, now: datetime) -> tuple[str, str] | None:
        """A severity, and words that follow the certificate's name."""
        if now > self.ends:
            return ERROR, f"expired on {self.ends:%Y-%m-%d}"
        if now < self.begins - timedelta(minutes=5):
            return ERROR, f"is not valid before {self.begins:%Y-%m-%d %H:%M} UTC"
        # Short-lived ones are renewed well before their last tenth.
        if self.ends - now < min(timedelta(days=30), (self.ends - self.begins) / 10):
            return WARNING, f"expires on {self.ends:%Y-%m-%d}"
        return None


def _names(certificate: x509.Certificate) -> tuple[str, ...]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, x509.DuplicateExtension, ValueError):
        return ()
    return tuple(str(name.value) for name in names)


def _date(certificate: x509.Certificate, name: str) -> datetime:
    """A distribution's ansible-core can come with a cryptography from before 42."""
    found: datetime = getattr(certificate, f"{name}_utc", None) or getattr(certificate, name)
    return found.replace(tzinfo=UTC)


def blocks(pem: str) -> set[str]:
    """Each certificate, in a form that is the same however its lines end."""
    return {"".join(block.split()) for block in _BLOCK.findall(pem)}


def read(pem: str) -> list[Certificate]:
    """Those that can be read."""
    found = []
    for block in _BLOCK.findall(pem):
        # Old kubeadm CAs have the serial number 0, which cryptography warns of.
        with contextlib.suppress(ValueError, x509.InvalidVersion), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            parsed = x509.load_pem_x509_certificate(block.encode())
            dates = _date(parsed, "not_valid_before"), _date(parsed, "not_valid_after")
            common = parsed.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
            name = "".join(str(n.value) for n in common)
            issuer = parsed.issuer.rfc4514_string()
            subject = parsed.subject.rfc4514_string()
            found.append(Certificate(name, issuer, _names(parsed), *dates, subject))
    return found
