"""The key that lets Barca, and nobody else, into the cluster that it starts."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from distributed import Security


class Credentials(NamedTuple):
    """A key and its own certificate, as PEM text. Every party shows these and trusts only these."""

    key: str
    certificate: str

    @classmethod
    def create(cls) -> Credentials:
        """Dask's `Security.temporary` would expire under a server that stays up for a year."""
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives.asymmetric import ec
        from cryptography.hazmat.primitives.serialization import (
            Encoding,
            NoEncryption,
            PrivateFormat,
        )

        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "barca")])
        certificate = x509.CertificateBuilder(
            issuer_name=name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime(2000, 1, 1, tzinfo=UTC),
            not_valid_after=datetime(9999, 1, 1, tzinfo=UTC),
        ).sign(key, hashes.SHA256())
        return cls(
            key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
            certificate.public_bytes(Encoding.PEM).decode(),
        )

    def security(self) -> Security:
        from distributed import Security

        roles = "client", "scheduler", "worker"
        return Security(  # type: ignore[no-untyped-call]
            require_encryption=True,
            tls_ca_file=self.certificate,
            tls_ciphers=None,  # Those in Dask's configuration may be for another type of key.
            **{f"tls_{role}_cert": self.certificate for role in roles},
            **{f"tls_{role}_key": self.key for role in roles},
        )
