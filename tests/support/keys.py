"""Make throwaway certificates and signed tokens."""

import base64
import datetime
import ipaddress
import json
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

_PEM = serialization.Encoding.PEM


class Identity:
    """A key with a self-signed certificate for loopback, which is thus its own CA bundle."""

    def __init__(self, name):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.public_key = (
            self._key.public_key()
            .public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
            .decode()
        )
        self.certificate = str(Path(f"{name}.pem").absolute())
        self.key = str(Path(f"{name}.key").absolute())
        Path(self.certificate).write_bytes(self._certify(name).public_bytes(_PEM))
        Path(self.key).write_bytes(
            self._key.private_bytes(
                _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
        )

    def serving(self, client=None):
        """Return a server's TLS context, which demands the certificate of `client` if given."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        if client:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(client.certificate)
        return context

    def jwt(self, claims):
        parts = ({"alg": "ES256", "typ": "JWT"}, claims)
        signed = ".".join(_base64(json.dumps(part).encode()) for part in parts)
        signature = self._key.sign(signed.encode(), ec.ECDSA(hashes.SHA256()))
        raw = b"".join(number.to_bytes(32) for number in utils.decode_dss_signature(signature))
        return f"{signed}.{_base64(raw)}"

    def _certify(self, name):
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, Path(name).name)])
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(subject)
            .public_key(self._key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - day)
            .not_valid_after(now + day)
            .add_extension(x509.SubjectAlternativeName([loopback]), critical=False)
            .sign(self._key, hashes.SHA256())
        )


def _base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
