"""The proxy's throwaway CA certificate. Its key never leaves memory."""

import base64
import hashlib
import ssl
from pathlib import Path

from actlatch.model.errors import ActlatchError, PolicyError


class CertificateAuthority:
    def __init__(self) -> None:
        try:
            import trustme
            from cryptography import x509
            from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
        except ImportError:
            raise ActlatchError(
                'The guard needs an extra. In a clone of actlatch, run: pip install ".[browser]"'
            ) from None
        self._ca = trustme.CA(organization_name="actlatch guard")
        self._contexts: dict[str, ssl.SSLContext] = {}
        self.pem = self._ca.cert_pem.bytes()
        key = x509.load_pem_x509_certificate(self.pem).public_key()
        spki = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.spki_hash = base64.b64encode(hashlib.sha256(spki).digest()).decode()

    def context_for(self, host: str) -> ssl.SSLContext:
        if host not in self._contexts:
            # Browsers take names that IDNA does not, such as a_b. Ours checks no name anyway.
            try:
                leaf = self._ca.issue_cert(host)
            except ValueError:
                leaf = self._ca.issue_cert("actlatch.invalid")
            # Chromium looks for a pinned key only among the certificates that it is sent.
            leaf.private_key_and_cert_chain_pem = type(self._ca.cert_pem)(
                leaf.private_key_and_cert_chain_pem.bytes() + self.pem
            )
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["http/1.1"])
            leaf.configure_cert(context)
            self._contexts[host] = context
        return self._contexts[host]


def site_trust(ca_file: Path | None) -> ssl.SSLContext:
    """Trust the site's own CA certificate, and the public ones for the page's other hosts."""
    import httpx

    context = httpx.create_ssl_context()
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError:
        raise PolicyError("`ca_file` cannot be read as PEM certificates.") from None
    return context
